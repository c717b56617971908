// Package census publishes, as Prometheus metrics, how many clusters are in each state and how many CSRs are
// pending. Only the leader publishes them, so that a sum over the hub's replicas counts each cluster once.
package census

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/auth"
)

// delay merges a burst of changes into one count.
const delay = time.Second

var (
	clustersByState = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "spokelet_hub_clusters",
		Help: "Clusters by state: not_accepted, joining, available, unavailable, unknown or cloned.",
	}, []string{"state"})
	pendingRequests = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "spokelet_hub_pending_requests",
		Help: "CSRs of agents that are neither approved nor denied, by purpose: join or renew.",
	}, []string{"purpose"})
)

// New returns the controller that keeps the counts current.
func New(hub *state.Hub) *reconcile.Loop {
	clusters, csrs := hub.Clusters(), hub.CSRs()
	requests := hub.Requests()
	loop := reconcile.New(reconcile.Options{Name: "census"}, func(context.Context, string) (time.Duration, error) {
		states := map[string]float64{
			"not_accepted": 0, "joining": 0, "available": 0, "unavailable": 0, "unknown": 0, "cloned": 0,
		}
		purposes := map[string]float64{"join": 0, "renew": 0}
		for _, cluster := range clusters.List() {
			states[stateOf(cluster)]++
			for _, request := range requests.Of(cluster.Name) {
				switch {
				case auth.Verdict(request.CSR) != nil:
				case request.IsRenewal():
					purposes["renew"]++
				default:
					purposes["join"]++
				}
			}
		}
		publish(clustersByState, states)
		publish(pendingRequests, purposes)
		return 0, nil
	})
	clusters.OnChange(func(kube.Change[*clusterv1.ManagedCluster]) { loop.AddAfter("", delay) })
	csrs.OnChange(func(kube.Change[*state.CSR]) { loop.AddAfter("", delay) })
	loop.Add("")
	return loop
}

// Forget removes the metrics. A replica calls it when it stops being the leader, because it no longer updates them.
func Forget() {
	clustersByState.Reset()
	pendingRequests.Reset()
}

func publish(gauges *prometheus.GaugeVec, counts map[string]float64) {
	for label, count := range counts {
		gauges.WithLabelValues(label).Set(count)
	}
}

// stateOf returns the value of the metric's label "state". The metric describes only a cluster's
// connection to the hub, so a cluster that is online counts as available whatever its works report.
func stateOf(cluster *clusterv1.ManagedCluster) string {
	verdict := clusterstate.Judge(clusterstate.Facts{Cluster: cluster})
	switch {
	case verdict.Online:
		return "available"
	case verdict.State == clusterstate.Unaccepted:
		return "not_accepted"
	case verdict.Reason == clusterstate.NotJoined:
		return "joining"
	case verdict.Reason == clusterstate.Cloned:
		return "cloned"
	case verdict.Reason == clusterstate.APIServerUnhealthy:
		return "unavailable"
	}
	return "unknown"
}
