// Package detach removes clusters from a Spokelet hub, for `spokectl detach`.
// Prepare says what would happen, and Plan.Run does it. The package prints nothing.
//
// Run deletes the ManagedCluster, and the hub's controller then removes the
// cluster's works and rights. The objects that those works delivered stay on the
// cluster unless the user asks for a purge. Run never deletes a ManagedCluster
// other than the one that Prepare saw, and can be interrupted and repeated.
package detach

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

var errStockHub = errors.New("this is not a Spokelet hub, and a stock hub deletes a cluster's workloads along " +
	"with it: run `spokectl unjoin` on the cluster first, then delete its ManagedCluster")

// Options are the user's choices.
type Options struct {
	// Purge makes the agent delete the objects that the works created.
	Purge bool
	// Force also removes the works that are left behind: those that the hub keeps
	// after a detach, because a stock agent might delete their objects if they vanished.
	Force bool
}

// Plan is what detaching one cluster will do.
type Plan struct {
	Options
	Name string
	// Cluster is the ManagedCluster to delete. It is nil if it was deleted earlier, or if NameReused is set.
	Cluster *clusterv1.ManagedCluster
	// Works are the works that are to be removed from the hub.
	Works []*workv1.ManifestWork
	// NameReused is true if a new cluster is waiting to join under the name.
	// That cluster stays, and Works has only what an earlier cluster left behind.
	NameReused bool
}

// Outcome is what becomes of the objects that a cluster's works delivered.
type Outcome int

const (
	// ObjectsStay means that the objects stay on the cluster.
	ObjectsStay Outcome = iota
	// ObjectsPurged means that the agent deletes the objects, by the rules of package prune.
	ObjectsPurged
	// NoAgentToPurge means that the objects stay despite Purge, because the cluster is unavailable or not accepted.
	NoAgentToPurge
)

// Outcome says what becomes of the delivered objects.
func (p Plan) Outcome() Outcome {
	if !p.Purge || p.Cluster == nil {
		return ObjectsStay
	}
	available := meta.IsStatusConditionTrue(p.Cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
	if available && p.Cluster.Spec.HubAcceptsClient {
		return ObjectsPurged
	}
	return NoAgentToPurge
}

// Prepare returns a plan for each of one or more cluster names, and changes
// nothing. If a name fails, it returns the error with the plans made so far.
func Prepare(ctx context.Context, hub *kube.Client, names []string, options Options) ([]Plan, error) {
	// Only a Spokelet hub serves ClusterIdentities.
	if _, err := kube.ClusterIdentities.On(hub).Get(ctx, names[0]); explain.Unserved(err) {
		return nil, errStockHub
	}
	var plans []Plan
	for _, name := range names {
		plan, err := prepare(ctx, hub, name, options)
		if err != nil {
			return plans, err
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

func prepare(ctx context.Context, hub *kube.Client, name string, options Options) (Plan, error) {
	cluster, err := kube.ManagedClusters.On(hub).Get(ctx, name)
	if explain.Absent(err) {
		err = checkDetachedEarlier(ctx, hub, name)
	}
	if err != nil {
		return Plan{}, err
	}
	works, err := kube.ManifestWorks.On(hub).In(name).List(ctx, kube.Selector{})
	if err != nil {
		return Plan{}, err
	}
	leftBehind := slices.DeleteFunc(slices.Clone(works), func(work *workv1.ManifestWork) bool {
		return work.Labels[v1alpha1.LabelLeftBehind] == ""
	})
	if options.Force && len(leftBehind) > 0 && cluster != nil && cluster.DeletionTimestamp == nil {
		identity, err := kube.ClusterIdentities.On(hub).Get(ctx, name)
		if err != nil && !explain.Absent(err) {
			return Plan{}, err
		}
		// If the name has no holder, this ManagedCluster is a new cluster that waits for those works to go.
		if identity == nil || identity.Spec.User == "" {
			return Plan{Options: options, Name: name, Works: leftBehind, NameReused: true}, nil
		}
	}
	return Plan{Options: options, Name: name, Cluster: cluster, Works: works}, nil
}

// checkDetachedEarlier tells a mistyped name from that of a detached cluster, whose namespace stays on the hub.
func checkDetachedEarlier(ctx context.Context, hub *kube.Client, name string) error {
	namespace, err := kube.Namespaces.On(hub).Get(ctx, name)
	if explain.Absent(err) || err == nil && namespace.Labels[clusterv1.ClusterNameLabelKey] != name {
		return fmt.Errorf("the hub has no cluster %q: `spokectl get clusters` lists those it has", name)
	}
	return err
}
