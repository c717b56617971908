package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// clusterNames is the flag --clusters.
type clusterNames []string

func (n *clusterNames) bind(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar((*[]string)(n), "clusters", nil, "cluster names, separated by commas")
	requireFlags(cmd, "clusters")
}

// complete checks the names, and drops repeats.
func (n *clusterNames) complete() error {
	if len(*n) == 0 {
		return errors.New("--clusters names no cluster")
	}
	*n = slices.Compact(slices.Sorted(slices.Values(*n)))
	for _, name := range *n {
		if err := auth.ValidateClusterName(name); err != nil {
			return err
		}
	}
	return nil
}

// each runs do for all clusters at once. One's failure does not stop the others.
func (n clusterNames) each(c call, do func(name string) error) error {
	errs := make([]error, len(n))
	var group sync.WaitGroup
	for i, name := range n {
		group.Go(func() {
			if err := do(name); err != nil {
				errs[i] = fmt.Errorf("%s: %w", name, explain.Hub(c.client.Host(), err))
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// requestsOf selects the CSRs of clusters.
func requestsOf(clusters ...string) kube.Selector {
	return kube.Selector{Labels: fmt.Sprintf("%s in (%s),%s", clusterv1.ClusterNameLabelKey, strings.Join(clusters, ","), ocm.NotOfAnAddOn)}
}

// setAccepted leaves alone a cluster that was created again since it was read.
func setAccepted(ctx context.Context, c call, cluster *clusterv1.ManagedCluster, accepted bool) error {
	if cluster.Spec.HubAcceptsClient == accepted {
		return nil
	}
	write := func(metadata metav1.ObjectMeta) error {
		_, err := kube.ManagedClusters.On(c.client).Patch(ctx, cluster.Name, types.MergePatchType, struct {
			Metadata metav1.ObjectMeta            `json:"metadata"`
			Spec     clusterv1.ManagedClusterSpec `json:"spec"`
		}{metadata, clusterv1.ManagedClusterSpec{HubAcceptsClient: accepted}})
		return err
	}
	metadata := metav1.ObjectMeta{UID: cluster.UID}
	if accepted {
		metadata.ResourceVersion, metadata.Finalizers = cluster.ResourceVersion, managedcluster.AcceptedFinalizers(cluster)
	}
	err := write(metadata)
	if apierrors.IsConflict(err) {
		err = write(metav1.ObjectMeta{UID: cluster.UID}) // the hub adds the finalizer
	}
	if err != nil {
		return fmt.Errorf("set hubAcceptsClient: %w", err)
	}
	return nil
}

func getCluster(ctx context.Context, c call, name string) (*clusterv1.ManagedCluster, error) {
	cluster, err := kube.ManagedClusters.On(c.client).Get(ctx, name)
	if absent(err) {
		return nil, fmt.Errorf("the hub has no cluster %q: `spokectl get clusters` lists those it has", name)
	}
	return cluster, err
}
