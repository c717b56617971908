package state

import (
	"maps"
	"slices"
	"sync"

	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

// Requests indexes the well-formed requests for agent certificates by cluster.
type Requests struct {
	listeners []func(cluster string)

	mu        sync.RWMutex
	byCluster map[string]map[string]auth.Request
}

// Requests watches the CSRs of agents.
func (h *Hub) Requests() *Requests {
	if h.requests == nil {
		h.requests = &Requests{byCluster: map[string]map[string]auth.Request{}}
		Watch(h, kube.CSRs, OfClusters).OnChange(h.requests.observe)
	}
	return h.requests
}

// OnChange adds a listener, which is told whose requests changed.
func (r *Requests) OnChange(listener func(cluster string)) {
	r.listeners = append(r.listeners, listener)
}

// Of returns a cluster's requests, in no order.
func (r *Requests) Of(cluster string) []auth.Request {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byCluster[cluster]))
}

func (r *Requests) observe(change kube.Change[*certificatesv1.CertificateSigningRequest]) {
	request, err := auth.ParseRequest(change.New)
	valid := err == nil && !change.Deleted

	r.mu.Lock()
	if change.Old != nil {
		cluster := change.Old.Labels[clusterv1.ClusterNameLabelKey]
		if delete(r.byCluster[cluster], change.Old.Name); len(r.byCluster[cluster]) == 0 {
			delete(r.byCluster, cluster)
		}
	}
	if valid {
		if r.byCluster[request.Cluster] == nil {
			r.byCluster[request.Cluster] = map[string]auth.Request{}
		}
		r.byCluster[request.Cluster][change.New.Name] = request
	}
	r.mu.Unlock()

	if valid {
		for _, listener := range r.listeners {
			listener(request.Cluster)
		}
	}
}
