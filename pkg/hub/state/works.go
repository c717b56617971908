package state

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
)

// Work is the part of a ManifestWork that the hub's jobs read. Leaving the
// manifests undecoded keeps the hub's memory apart from their size.
type Work struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		DeleteOption *workv1.DeleteOption `json:"deleteOption"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// WorkType reads ManifestWorks as Works. Patch one, or Replace it with a whole
// ManifestWork: an Update would drop its manifests.
var WorkType = kube.As[*Work](kube.ManifestWorks)

// Works watches all ManifestWorks.
func (h *Hub) Works() *Shared[*Work] { return Watch(h, WorkType, kube.Selector{}) }
