package auth

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// ReadHubUID returns the value for Name.HubUID.
func ReadHubUID(ctx context.Context, hub *kube.Client) (types.UID, error) {
	system, err := kube.Namespaces.On(hub).Get(ctx, metav1.NamespaceSystem)
	if err != nil {
		return "", fmt.Errorf("read the hub's UID: %w", err)
	}
	return system.UID, nil
}

// CSRsOf selects the CSRs for the agent certificates of some clusters. It leaves out those of add-ons.
func CSRsOf(clusters ...string) kube.Selector {
	names := strings.Join(clusters, ",")
	return kube.Selector{Labels: fmt.Sprintf("%s in (%s),%s", clusterv1.ClusterNameLabelKey, names, ocm.NotOfAnAddOn)}
}
