package detachcontroller

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/membership/stockagent"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/agentinfo"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// purgeWindow is how close the time in the purge annotation must be to the deletion. It allows for clock skew.
const purgeWindow = time.Minute

// step is the next thing to do with a work of a cluster that is being detached.
type step int

const (
	// orphan sets the work's policy to Orphan, so that deleting the work leaves its objects.
	orphan step = iota
	// confirm waits until the agent is sure to respect that policy.
	confirm
	remove
	// finish waits for the agent to remove its finalizer from the deleted work.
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
	case purges(cluster) && agentReachable(cluster):
		return remove
	case option == nil || option.PropagationPolicy != workv1.DeletePropagationPolicyTypeOrphan:
		return orphan
	case managedcluster.HasUnjoined(cluster) || orphaned(work, cluster):
		return remove
	}
	return confirm
}

// orphaned reports whether deleting a work whose policy is Orphan is sure to delete no object.
func orphaned(work *worksummary.Work, cluster *clusterv1.ManagedCluster) bool {
	applied := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkApplied)
	switch {
	case undecodable.Of(work) != nil:
		return false // the part that is missing may be an agent's report
	case applied == nil:
		return len(work.Finalizers) == 0 // no agent has started on the work
	}
	// The work agent can be replaced without the rest of the agent, and then its description stays
	// for a while. So it counts only for a work on which no other program has reported since.
	for _, process := range agentinfo.Of(cluster).With(agentinfo.OrphanOnDelete) {
		if work.StatusWriter != "" && work.StatusWriter == process.FieldManager {
			return true
		}
	}
	return stockagent.ConfirmedOrphan(work)
}

// agentReachable reports whether it is worth waiting for the cluster's agent.
func agentReachable(cluster *clusterv1.ManagedCluster) bool {
	conditions := cluster.Status.Conditions
	return cluster.Spec.HubAcceptsClient && !managedcluster.HasUnjoined(cluster) &&
		meta.IsStatusConditionTrue(conditions, clusterv1.ManagedClusterConditionHubAccepted) &&
		meta.IsStatusConditionTrue(conditions, clusterv1.ManagedClusterConditionAvailable)
}
