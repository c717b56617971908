package diagnosis

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// heartbeat checks that the cluster's agent reports to the hub.
func (s *Snapshot) heartbeat() Finding {
	if s.Cluster.Value == nil {
		return unread("the cluster")
	}
	verdict, beat := s.Verdict(), s.lastHeartbeat()
	available := s.condition(clusterv1.ManagedClusterConditionAvailable)
	switch {
	case verdict.Reason == clusterstate.Cloned:
		return found(Broken, "%s, so the cluster has been cloned", verdict.Cause).
			with("until one of them stops, neither reports status, finishes the deletion of a work or serves the proxy").
			fix("remove the agent from the cluster that is the copy; its workloads stay",
				managedcluster.ClonedCommand+" --context COPY")
	case verdict.Reason == clusterstate.NotJoined || available == nil:
		return found(Broken, "its agent has never reported").fix(checkAgent, agentPods)
	case verdict.Reason == clusterstate.NoHeartbeat && beat.IsZero():
		return found(Broken, "the hub found it silent %s ago", s.age(available.LastTransitionTime.Time)).
			fix(checkAgent, agentPods)
	case verdict.Reason == clusterstate.NoHeartbeat:
		return found(Broken, "the last one came %s ago", s.age(beat)).fix(checkAgent, agentPods)
	case s.heartbeatOverdue():
		const text = "the last one came %s ago by this machine's clock, and the hub has not marked the cluster offline"
		return found(Broken, text, s.age(beat)).with("if this lasts, "+checkHub).fix(checkAgent, agentPods)
	case verdict.Reason == clusterstate.APIServerUnhealthy:
		const text = "its agent is in touch, but has found its API server unhealthy for %s"
		return found(Broken, text, s.age(available.LastTransitionTime.Time)).with(available.Message).
			fix("repair the cluster's API server", "kubectl --context CLUSTER get --raw /livez")
	case s.Lease.Forbidden:
		return found(OK, "the hub calls it available; you may not read the heartbeat itself")
	case beat.IsZero():
		return found(OK, "the hub calls it available")
	}
	return found(OK, "the last one came %s ago", s.age(beat))
}

// lastHeartbeat returns when the agent last renewed its Lease, or zero if that is not known.
// It prefers the API server's record of the write, because the agent's clock may be wrong.
func (s *Snapshot) lastHeartbeat() (at time.Time) {
	if lease := s.Lease.Value; lease != nil {
		if at = lastWrite(lease, ""); at.IsZero() && lease.Spec.RenewTime != nil {
			at = lease.Spec.RenewTime.Time
		}
	}
	return at
}

// heartbeatOverdue reports whether the agent has been silent for so long that the hub should have noticed.
func (s *Snapshot) heartbeatOverdue() bool {
	beat := s.lastHeartbeat()
	return !beat.IsZero() && s.Now.Sub(beat)/ocm.LeaseGraceFactor > managedcluster.LeasePeriod(s.Cluster.Value)
}

// stale returns a note that says how old the status of a cluster is, or "" if the status is current
// or the cluster has never reported any.
func (s *Snapshot) stale(works []*workv1.ManifestWork) string {
	if s.Cluster.Value == nil || s.condition(clusterv1.ManagedClusterConditionJoined) == nil {
		return ""
	}
	if s.Verdict().Online && !s.heartbeatOverdue() {
		return ""
	}
	note := "the status from this cluster is stale" + s.statusAge()
	if len(works) == 0 {
		return note
	}
	ready := 0
	for _, work := range works {
		if workstate.Of(work) == nil {
			ready++
		}
	}
	return note + fmt.Sprintf("; it last showed %d of %s ready", ready, count(len(works), "work"))
}

// statusAge returns a clause such as ", 5m old". An agent that is cloned, or that has lost its own API server,
// still sends heartbeats. Its status is then dated by the condition that reports the fault.
func (s *Snapshot) statusAge() string {
	atLeast := func(c *metav1.Condition) string { return ", at least " + s.age(c.LastTransitionTime.Time) + " old" }
	beat := s.lastHeartbeat()
	cloned, available := s.condition(v1alpha1.ConditionCloned), s.condition(clusterv1.ManagedClusterConditionAvailable)
	switch {
	case cloned != nil:
		return atLeast(cloned)
	case available != nil && available.Status == metav1.ConditionFalse:
		return atLeast(available)
	case !beat.IsZero():
		return ", " + s.age(beat) + " old"
	case available != nil && available.Status == metav1.ConditionUnknown:
		return atLeast(available)
	}
	return ""
}

// condition returns a condition of the cluster, or nil. The cluster must have been read.
func (s *Snapshot) condition(kind string) *metav1.Condition {
	return meta.FindStatusCondition(s.Cluster.Value.Status.Conditions, kind)
}
