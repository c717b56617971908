package state

import (
	"context"
	"maps"
	"slices"
	"sync"

	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

// Requests indexes, by cluster, the well-formed CSRs for agent certificates.
type Requests struct {
	hub       *Hub
	listeners []func(cluster string)

	mu        sync.RWMutex
	byCluster map[string]map[string]auth.Request
}

// Requests watches the CSRs of agents.
func (h *Hub) Requests() *Requests {
	// Ask for the watch on every call, so that each controller that reads requests waits for the first list.
	csrs := h.CSRs()
	if h.requests == nil {
		h.requests = &Requests{hub: h, byCluster: map[string]map[string]auth.Request{}}
		csrs.OnChange(h.requests.observe)
	}
	return h.requests
}

// OnChange adds a listener that is called with the name of a cluster when one of its CSRs is added or changed.
func (r *Requests) OnChange(listener func(cluster string)) {
	r.listeners = append(r.listeners, listener)
}

// Of returns a cluster's requests, in no order.
func (r *Requests) Of(cluster string) []auth.Request {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byCluster[cluster]))
}

// Unanswered returns the clusters that have a CSR which is neither approved nor denied.
func (r *Requests) Unanswered() (clusters []string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for cluster, requests := range r.byCluster {
		for _, request := range requests {
			if auth.Verdict(request.CSR) == nil {
				clusters = append(clusters, cluster)
				break
			}
		}
	}
	return clusters
}

// Answer approves or denies a CSR. Of shows the result at once, without waiting for the watch.
func (r *Requests) Answer(
	ctx context.Context, request auth.Request, verdict certificatesv1.RequestConditionType, reason, message string,
) error {
	answered, err := r.hub.AnswerCSR(ctx, request.CSR, verdict, reason, message)
	if err != nil {
		return err
	}
	r.observe(kube.Change[*CSR]{New: answered})
	return nil
}

func (r *Requests) observe(change kube.Change[*CSR]) {
	csr, request := change.New, change.New.Request
	valid := request != nil && !change.Deleted

	r.mu.Lock()
	if valid {
		known, ok := r.byCluster[request.Cluster][csr.Name]
		if ok && known.CSR.UID == csr.UID && kube.Newer(known.CSR.ResourceVersion, csr.ResourceVersion) {
			r.mu.Unlock()
			return
		}
	}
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
		r.byCluster[request.Cluster][csr.Name] = *request
	}
	r.mu.Unlock()

	if valid {
		for _, listener := range r.listeners {
			listener(request.Cluster)
		}
	}
}
