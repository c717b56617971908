package state

import (
	"context"
	"fmt"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/kube"
)

// SetCondition writes one condition of a cluster, if it differs, and returns the cluster.
func (h *Hub) SetCondition(ctx context.Context, cluster *clusterv1.ManagedCluster, condition metav1.Condition) (*clusterv1.ManagedCluster, error) {
	next := cluster.DeepCopy()
	if !meta.SetStatusCondition(&next.Status.Conditions, condition) {
		return cluster, nil
	}
	next, err := kube.ManagedClusters.On(h.Client).Update(ctx, next, "status")
	if err != nil {
		return nil, fmt.Errorf("set condition %s: %w", condition.Type, err)
	}
	h.Log.Info(condition.Message, zap.String("cluster", cluster.Name))
	return next, nil
}
