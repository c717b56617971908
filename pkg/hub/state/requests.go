package state

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"
	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// Requests indexes the well-formed requests for agent certificates by cluster.
type Requests struct {
	hub       *Hub
	listeners []func(cluster string)

	mu        sync.RWMutex
	byCluster map[string]map[string]auth.Request
}

// CSRs watches the CSRs of agents, well-formed or not.
func (h *Hub) CSRs() *Shared[*certificatesv1.CertificateSigningRequest] {
	return Watch(h, kube.CSRs, kube.Selector{Labels: OfClusters.Labels + "," + ocm.NotOfAnAddOn})
}

// Requests watches the CSRs of agents.
func (h *Hub) Requests() *Requests {
	if h.requests == nil {
		h.requests = &Requests{hub: h, byCluster: map[string]map[string]auth.Request{}}
		h.CSRs().OnChange(h.requests.observe)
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

// Unanswered returns the clusters that have a request without a verdict.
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

// Answer gives a request its verdict, which Of shows from then on.
func (r *Requests) Answer(ctx context.Context, request auth.Request, verdict certificatesv1.RequestConditionType, reason, message string) error {
	csr, err := kube.CSRs.On(r.hub.Client).Update(ctx, auth.WithVerdict(request.CSR, verdict, reason, message), "approval")
	if err != nil {
		return fmt.Errorf("answer CSR %s: %w", request.CSR.Name, err)
	}
	r.observe(kube.Change[*certificatesv1.CertificateSigningRequest]{New: kube.WithoutManagedFields(csr)})
	r.hub.Log.Info("answered CSR", zap.String("cluster", request.Cluster), zap.String("csr", csr.Name), zap.String("verdict", string(verdict)), zap.String("reason", reason))
	return nil
}

func (r *Requests) observe(change kube.Change[*certificatesv1.CertificateSigningRequest]) {
	request, err := auth.ParseRequest(change.New)
	valid := err == nil && !change.Deleted

	r.mu.Lock()
	if known, ok := r.byCluster[request.Cluster][change.New.Name]; valid && ok && known.CSR.UID == change.New.UID && kube.Newer(known.CSR.ResourceVersion, change.New.ResourceVersion) {
		r.mu.Unlock()
		return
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
		r.byCluster[request.Cluster][change.New.Name] = request
	}
	r.mu.Unlock()

	if valid {
		for _, listener := range r.listeners {
			listener(request.Cluster)
		}
	}
}
