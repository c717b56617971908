// Package census counts the hub's clusters and pending requests, for Prometheus.
package census

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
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
		Name: "spokelet_hub_pending_requests", Help: "Requests for an agent's certificate that have no verdict, by purpose: join or renew.",
	}, []string{"purpose"})
)

// New returns the loop that keeps the counts.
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

// Forget drops the counts, which a replica that no longer leads cannot keep true.
func Forget() {
	clustersByState.Reset()
	pendingRequests.Reset()
}

func publish(gauges *prometheus.GaugeVec, counts map[string]float64) {
	for label, count := range counts {
		gauges.WithLabelValues(label).Set(count)
	}
}

func stateOf(cluster *clusterv1.ManagedCluster) string {
	conditions := cluster.Status.Conditions
	switch {
	case !cluster.Spec.HubAcceptsClient:
		return "not_accepted"
	case group.Undecodable(cluster) != "":
		return "unknown"
	case !meta.IsStatusConditionTrue(conditions, clusterv1.ManagedClusterConditionJoined):
		return "joining"
	case v1alpha1.IsCloned(cluster):
		return "cloned"
	case meta.IsStatusConditionTrue(conditions, clusterv1.ManagedClusterConditionAvailable):
		return "available"
	case meta.IsStatusConditionFalse(conditions, clusterv1.ManagedClusterConditionAvailable):
		return "unavailable"
	}
	return "unknown"
}
