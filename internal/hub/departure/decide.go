package departure

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// purgeWindow allows for the clock of whoever asked for the purge.
const purgeWindow = time.Minute

// step is the next thing to do with a departing cluster's work.
type step int

const (
	// orphan makes the work's deletion leave its objects.
	orphan step = iota
	// confirm waits for a stock agent to apply that. Until it has, it would delete them.
	confirm
	remove
	// finish waits for the agent to let go of the deleted work.
	finish
)

// purges reports whether a cluster that is being deleted is to lose its workloads.
func purges(cluster *clusterv1.ManagedCluster) bool {
	asked, err := time.Parse(time.RFC3339, cluster.Annotations[v1alpha1.AnnotationPurge])
	return err == nil && cluster.DeletionTimestamp.Sub(asked).Abs() <= purgeWindow
}

func next(work *worksummary.Work, cluster *clusterv1.ManagedCluster) step {
	option := work.Spec.DeleteOption
	switch {
	case work.DeletionTimestamp != nil:
		return finish
	case purges(cluster) && listening(cluster):
		return remove
	case option == nil || option.PropagationPolicy != workv1.DeletePropagationPolicyTypeOrphan:
		return orphan
	case managedcluster.HasUnjoined(cluster) || orphaned(work):
		return remove
	}
	return confirm
}

// orphaned reports whether deleting a work that says Orphan is sure to delete no object.
func orphaned(work *worksummary.Work) bool {
	conditions := work.Status.Conditions
	applied, ready := meta.FindStatusCondition(conditions, workv1.WorkApplied), meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	switch {
	case undecodable.Of(work) != nil:
		return false // what is missing may be an agent's report
	case applied == nil:
		return len(work.Finalizers) == 0 // no agent has taken it up
	case ready == nil || ready.Reason == "ConditionRulesAggregated":
	case ready.ObservedGeneration == work.Generation:
		return true // only our agent writes this
	case applied.Status == metav1.ConditionTrue && applied.Message == "":
		return true // still ours, since a stock agent gives a message, and ours goes by the latest deleteOption
	}
	// A stock agent skips each manifest that is complete or has become ReadOnly, and still reports it as applied.
	skips := bool(work.Spec.ReadOnly) || meta.FindStatusCondition(conditions, workv1.WorkComplete) != nil
	return applied.Status == metav1.ConditionTrue && applied.ObservedGeneration == work.Generation && !skips
}

// listening reports whether it is worth waiting for the cluster's agent.
func listening(cluster *clusterv1.ManagedCluster) bool {
	conditions := cluster.Status.Conditions
	return cluster.Spec.HubAcceptsClient && !managedcluster.HasUnjoined(cluster) &&
		meta.IsStatusConditionTrue(conditions, clusterv1.ManagedClusterConditionHubAccepted) &&
		meta.IsStatusConditionTrue(conditions, clusterv1.ManagedClusterConditionAvailable)
}
