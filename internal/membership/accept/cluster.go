package accept

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
)

// GetCluster reads a ManagedCluster that a user has named. If there is none, the error says how to list them.
func GetCluster(ctx context.Context, hub *kube.Client, name string) (*clusterv1.ManagedCluster, error) {
	cluster, err := kube.ManagedClusters.On(hub).Get(ctx, name)
	if explain.Absent(err) {
		return nil, fmt.Errorf("the hub has no cluster %q: `spokectl get clusters` lists those it has", name)
	}
	return cluster, err
}

// clusterPatch is a merge patch of a ManagedCluster. A UID or a resource version in it is a precondition.
type clusterPatch struct {
	Metadata metav1.ObjectMeta             `json:"metadata"`
	Spec     *clusterv1.ManagedClusterSpec `json:"spec,omitempty"`
}

// setAccepted sets hubAcceptsClient. It fails if the cluster was deleted and created again since it was read.
func setAccepted(ctx context.Context, hub *kube.Client, cluster *clusterv1.ManagedCluster, accepted bool) error {
	if cluster.Spec.HubAcceptsClient == accepted {
		return nil
	}
	write := func(metadata metav1.ObjectMeta) error {
		patch := clusterPatch{Metadata: metadata, Spec: &clusterv1.ManagedClusterSpec{HubAcceptsClient: accepted}}
		_, err := kube.ManagedClusters.On(hub).Patch(ctx, cluster.Name, types.MergePatchType, patch)
		return err
	}
	metadata := metav1.ObjectMeta{UID: cluster.UID}
	if accepted {
		metadata.ResourceVersion = cluster.ResourceVersion
		metadata.Finalizers = managedcluster.AcceptedFinalizers(cluster)
	}
	err := write(metadata)
	if apierrors.IsConflict(err) {
		// The list of finalizers may be stale, so leave it to the hub to add its own.
		err = write(metav1.ObjectMeta{UID: cluster.UID})
	}
	if err != nil {
		return fmt.Errorf("set hubAcceptsClient: %w", err)
	}
	return nil
}
