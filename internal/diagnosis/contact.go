package diagnosis

import (
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/agentinfo"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

const checkAgent = "check that the agent runs and reaches the hub; on the cluster, its log gives the cause"

const agentPods = "kubectl --context CLUSTER -n " + ocm.AgentNamespace + " get pods"

// lastBeat goes by the API server's record of the write, since the agent's clock may be wrong.
func (s *Snapshot) lastBeat() (at time.Time) {
	if lease := s.Lease.Value; lease != nil {
		if at = lastWrite(lease, ""); at.IsZero() && lease.Spec.RenewTime != nil {
			at = lease.Spec.RenewTime.Time
		}
	}
	return at
}

// overdue reports a silence that the hub should have noticed.
func (s *Snapshot) overdue() bool {
	beat := s.lastBeat()
	return !beat.IsZero() && s.Now.Sub(beat)/ocm.LeaseGraceFactor > managedcluster.LeasePeriod(s.Cluster.Value)
}

func (s *Snapshot) heartbeat() Finding {
	cluster := s.Cluster.Value
	if cluster == nil {
		return unread("the cluster")
	}
	available := meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
	beat := s.lastBeat()
	switch {
	case available == nil || !meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined):
		return found(Broken, "its agent has never reported").fix(checkAgent, agentPods)
	case available.Status == metav1.ConditionUnknown && beat.IsZero():
		return found(Broken, "the hub found it silent %s ago", s.age(available.LastTransitionTime.Time)).fix(checkAgent, agentPods)
	case available.Status == metav1.ConditionUnknown:
		return found(Broken, "the last one came %s ago", s.age(beat)).fix(checkAgent, agentPods)
	case s.overdue():
		return found(Broken, "the last one came %s ago by this machine's clock, and the hub has not marked the cluster offline", s.age(beat)).
			with("if this lasts, "+checkHub).fix(checkAgent, agentPods)
	case v1alpha1.IsCloned(cluster):
		return found(Broken, "%s, so the cluster has been cloned", v1alpha1.ClonedProblem).
			with("until one of them stops, neither reports status, finishes the deletion of a work or serves the proxy").
			fix("remove the agent from the cluster that is the copy; its workloads stay",
				v1alpha1.ClonedCommand+" --context COPY")
	case available.Status == metav1.ConditionFalse:
		return found(Broken, "its agent is in touch, but has found its API server unhealthy for %s", s.age(available.LastTransitionTime.Time)).
			with(available.Message).fix("mend the cluster's API server", "kubectl --context CLUSTER get --raw /livez")
	case s.Lease.Forbidden:
		return found(OK, "the hub calls it available; you may not read the heartbeat itself")
	case beat.IsZero():
		return found(OK, "the hub calls it available")
	}
	return found(OK, "the last one came %s ago", s.age(beat))
}

// stale dates the reports of a cluster that is out of touch.
func (s *Snapshot) stale(works []*workv1.ManifestWork) string {
	cluster := s.Cluster.Value
	if cluster == nil || group.Ready(cluster) && !s.overdue() || meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined) == nil {
		return ""
	}
	// An agent that has lost its API server still beats, and sees nothing.
	since, available := s.lastBeat(), meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
	var age string
	switch cloned := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionCloned); {
	case cloned != nil:
		age = ", at least " + s.age(cloned.LastTransitionTime.Time) + " old"
	case available != nil && (available.Status == metav1.ConditionFalse || since.IsZero() && available.Status == metav1.ConditionUnknown):
		age = ", at least " + s.age(available.LastTransitionTime.Time) + " old"
	case !since.IsZero():
		age = ", " + s.age(since) + " old"
	}
	text, ready := "the status from this cluster is stale"+age, 0
	for _, work := range works {
		if workstate.Of(work) == nil {
			ready++
		}
	}
	if len(works) > 0 {
		text += fmt.Sprintf("; it last showed %d of %s ready", ready, count(len(works), "work"))
	}
	return text
}

func (s *Snapshot) tunnel() Finding {
	const harmless = "; delivery goes on, but logs, info and kubectl through the hub do not work"
	record, cluster := s.Tunnel.Value, s.Cluster.Value
	switch {
	case s.Tunnel.Unserved, s.Identity.Unserved:
		return found(Skipped, "a stock hub has no tunnels")
	case record == nil && cluster != nil && !agentinfo.Of(cluster).Published():
		return found(Skipped, "it has none; its agent does not say what it is, and a stock agent opens none")
	case apierrors.IsNotFound(s.Gateway) && s.Tunnel.Forbidden:
		return found(Unchecked, "the hub has no gateway, and you may not read whether it is meant to have one")
	case apierrors.IsNotFound(s.Gateway):
		return found(Warning, "the hub has no gateway"+harmless).fix("if you want those, install the gateway; see --gateway-addr in", "spokectl init --help")
	case s.Gateway != nil && !apierrors.IsForbidden(s.Gateway):
		return found(Warning, "the hub's gateway does not answer"+harmless).fix(checkHub, "kubectl describe apiservice "+proxyapi.Version+"."+proxyapi.Group)
	case s.Tunnel.Forbidden:
		return unread("its tunnel")
	case record == nil && cluster != nil && len(agentinfo.Of(cluster).With(agentinfo.Tunnel)) > 0:
		return found(Warning, "its agent has never opened one"+harmless).
			fix("let WebSocket upgrades pass on the agent's way to the hub; its log gives the cause", agentPods)
	case record == nil:
		return found(Warning, "its agent has never opened one"+harmless).
			fix("run the agent without --tunnel=false, and let WebSocket upgrades pass on its way to the hub", "")
	case record.Spec.DisconnectedAt != nil:
		return found(Warning, "it was lost %s ago"+harmless, s.age(record.Spec.DisconnectedAt.Time)).fix(checkAgent, agentPods)
	}
	return found(OK, "it has been open for %s", s.age(record.Spec.ConnectedAt.Time))
}

// lastWrite is when the API server last changed an object's subresource, or zero.
func lastWrite(obj metav1.Object, subresource string) (at time.Time) {
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource == subresource && entry.Time != nil && entry.Time.After(at) {
			at = entry.Time.Time
		}
	}
	return at
}

// reportedAt is when a status was last written.
func reportedAt(obj metav1.Object, conditions []metav1.Condition) time.Time {
	at := lastWrite(obj, "status")
	if at.IsZero() && len(conditions) > 0 {
		return conditions[0].LastTransitionTime.Time
	}
	return at
}
