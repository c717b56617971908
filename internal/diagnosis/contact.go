package diagnosis

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/pkg/agentinfo"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

const checkAgent = "check that the agent runs and reaches the hub; on the cluster, its log gives the cause"

const agentPods = "kubectl --context CLUSTER -n " + ocm.AgentNamespace + " get pods"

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
		return found(
			Warning,
			"the hub has no gateway"+harmless,
		).fix("if you want those, install the gateway; see --gateway-addr in", "spokectl init --help")
	case s.Gateway != nil && !apierrors.IsForbidden(s.Gateway):
		return found(
			Warning,
			"the hub's gateway does not answer"+harmless,
		).fix(checkHub, "kubectl describe apiservice "+proxyapi.Version+"."+proxyapi.Group)
	case s.Tunnel.Forbidden:
		return unread("its tunnel")
	case record == nil && cluster != nil && len(agentinfo.Of(cluster).With(agentinfo.Tunnel)) > 0:
		return found(Warning, "its agent has never opened one"+harmless).
			fix("let WebSocket upgrades pass on the agent's way to the hub; its log gives the cause", agentPods)
	case record == nil:
		return found(Warning, "its agent has never opened one"+harmless).
			fix("run the agent without --tunnel=false, and let WebSocket upgrades pass on its way to the hub", "")
	case record.Spec.DisconnectedAt != nil:
		return found(Warning, "it was lost %s ago"+harmless,
			s.age(record.Spec.DisconnectedAt.Time)).fix(checkAgent, agentPods)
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
