// Package state holds the watches that the hub's jobs share. A watch runs only
// if some job asks for it, so a subset of jobs needs only a subset of rights.
package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// OfClusters selects the objects that belong to some cluster.
var OfClusters = kube.Selector{Labels: clusterv1.ClusterNameLabelKey}

// Hub is what jobs are built from. Ask for watches before Run, not after.
type Hub struct {
	Client *kube.Client
	Log    *zap.Logger

	report   func(error)
	watches  map[string]watch
	requests *Requests

	mu     sync.Mutex
	errors map[string]error // by the key of the watch
}

type watch interface {
	Run(context.Context)
	Synced() <-chan struct{}
}

// Object is an API object with all of its metadata.
type Object interface {
	kube.Object
	metav1.Object
}

// Shared is a watch that several jobs can listen to.
type Shared[T Object] struct {
	*kube.Cache[T]
	onChange []func(kube.Change[T])
	onSync   []func(error)
}

// OnChange adds a listener.
func (s *Shared[T]) OnChange(listener func(kube.Change[T])) {
	s.onChange = append(s.onChange, listener)
}

// OnSync adds a listener, which hears nil after each list, and the cause of each failure.
func (s *Shared[T]) OnSync(listener func(error)) { s.onSync = append(s.onSync, listener) }

// New returns a Hub that tells report whether all of its watches are current.
func New(client *kube.Client, log *zap.Logger, report func(error)) *Hub {
	return &Hub{Client: client, Log: log, report: report, watches: map[string]watch{}, errors: map[string]error{}}
}

// Watch returns the hub's one watch of a resource with that selector. All who
// ask for it must give the same type.
func Watch[T Object](h *Hub, resource kube.Type[T], selector kube.Selector) *Shared[T] {
	return WatchIn(h, resource, metav1.NamespaceAll, selector)
}

// WatchIn is Watch for one namespace.
func WatchIn[T Object](h *Hub, resource kube.Type[T], namespace string, selector kube.Selector) *Shared[T] {
	key := strings.Join([]string{resource.Resource, namespace, selector.Labels, selector.Fields}, " ")
	if existing, ok := h.watches[key].(*Shared[T]); ok {
		return existing
	}
	shared := &Shared[T]{}
	shared.Cache = kube.NewCache(resource.On(h.Client).In(namespace), kube.CacheOptions[T]{
		Selector: selector,
		Trim:     kube.WithoutManagedFields[T],
		// What one job writes, the others must hear of.
		Echo: true,
		OnChange: func(change kube.Change[T]) {
			for _, listener := range shared.onChange {
				listener(change)
			}
		},
		OnSync: func(err error) {
			for _, listener := range shared.onSync {
				listener(err)
			}
			h.synced(key, err)
		},
	})
	h.watches[key] = shared
	h.errors[key] = errStarting
	return shared
}

// Clusters watches all ManagedClusters.
func (h *Hub) Clusters() *Shared[*clusterv1.ManagedCluster] {
	return Watch(h, kube.ManagedClusters, kube.Selector{})
}

// Identities watches all ClusterIdentities.
func (h *Hub) Identities() *Shared[*v1alpha1.ClusterIdentity] {
	return Watch(h, kube.ClusterIdentities, kube.Selector{})
}

// Leases watches the clusters' heartbeats.
func (h *Hub) Leases() *Shared[*coordinationv1.Lease] {
	return Watch(h, kube.Leases, kube.Selector{Labels: OfClusters.Labels, Fields: kube.Named(ocm.LeaseName).Fields})
}

// Run runs the watches and, once all are filled, the loops, until ctx ends.
func (h *Hub) Run(ctx context.Context, loops ...*reconcile.Loop) {
	var jobs []func(context.Context)
	var filled []<-chan struct{}
	for _, w := range h.watches {
		jobs, filled = append(jobs, w.Run), append(filled, w.Synced())
	}
	for _, loop := range loops {
		jobs = append(jobs, func(ctx context.Context) { loop.Run(ctx, filled...) })
	}
	reconcile.RunAll(ctx, jobs...)
}

var errStarting = errors.New("starting")

func (h *Hub) synced(key string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.errors[key] = err
	starting := false
	for _, name := range slices.Sorted(maps.Keys(h.errors)) {
		switch err := h.errors[name]; {
		case errors.Is(err, errStarting):
			starting = true
		case err != nil:
			resource, _, _ := strings.Cut(name, " ")
			h.report(fmt.Errorf("watch %s: %w", resource, diagnose.Hub(h.Client.Host(), err)))
			return
		}
	}
	if !starting {
		h.report(nil)
	}
}
