package group

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/undecodable"
)

// ReasonUndecodable is the reason of a cluster's Available condition after the
// hub has replaced conditions that it could not decode. The agent's next report clears it.
const ReasonUndecodable = "StatusUndecodable"

// Undecodable says which of a cluster's values cannot be decoded, or was replaced for that reason. It is "" for none.
func Undecodable(cluster *clusterv1.ManagedCluster) string {
	if field := undecodable.Of(cluster); field != nil {
		return field.Error()
	}
	available := meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
	if available != nil && available.Status == metav1.ConditionUnknown && available.Reason == ReasonUndecodable {
		return available.Message
	}
	return ""
}
