// Package state holds the watches that the hub's jobs share. A watch runs only
// if some job asks for it, so a subset of jobs needs only a subset of rights.
package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Hub is what jobs are built from. Ask for watches before Run, not after.
type Hub struct {
	Client *kube.Client
	Log    *zap.Logger

	report   func(error)
	watches  map[watchKey]watch
	requests *Requests
	// asked holds the watches that the job being added has asked for.
	asked map[watchKey]watch
	loops []func(context.Context)

	mu     sync.Mutex
	errors map[watchKey]error
}

// watchKey is all that makes a watch what it is. Callers share a watch only if they agree on all of it.
type watchKey struct {
	group, version, resource, namespace string
	selector                            kube.Selector
	goType                              reflect.Type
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
	return &Hub{
		Client: client, Log: log, report: report,
		watches: map[watchKey]watch{}, asked: map[watchKey]watch{}, errors: map[watchKey]error{},
	}
}

// Watch returns a watch of a resource, which is shared by all who ask with the same type and selector.
func Watch[T Object](h *Hub, resource kube.Type[T], selector kube.Selector) *Shared[T] {
	return WatchIn(h, resource, metav1.NamespaceAll, selector)
}

// WatchIn is Watch for one namespace.
func WatchIn[T Object](h *Hub, resource kube.Type[T], namespace string, selector kube.Selector) *Shared[T] {
	key := watchKey{resource.Group, resource.Version, resource.Resource, namespace, selector, reflect.TypeFor[T]()}
	if existing, ok := h.watches[key].(*Shared[T]); ok {
		h.asked[key] = existing
		return existing
	}
	shared := &Shared[T]{}
	shared.Cache = kube.NewCache(resource.On(h.Client).In(namespace), kube.CacheOptions[T]{
		Selector: selector,
		Trim:     kube.WithoutManagedFields[T],
		// What one job writes, the others must hear of.
		Echo: true,
		OnChange: func(change kube.Change[T]) {
			ReportUndecodable(h.Log, resource.Resource, change)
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
	h.watches[key], h.asked[key] = shared, shared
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

// Works watches all ManifestWorks.
func (h *Hub) Works() *Shared[*worksummary.Work] { return Watch(h, worksummary.Type, kube.Selector{}) }

// Leases watches the clusters' heartbeats.
func (h *Hub) Leases() *Shared[*coordinationv1.Lease] {
	return Watch(h, kube.Leases, kube.Selector{Labels: kube.OfClusters.Labels, Fields: kube.Named(ocm.LeaseName).Fields})
}

// AddJob adds the loops that build returns. They start once the watches that
// build asked for are filled, so a missing CRD or right stops only the jobs that need it.
func (h *Hub) AddJob(build func(*Hub) []*reconcile.Loop) {
	clear(h.asked)
	loops := build(h)
	var filled []<-chan struct{}
	for _, w := range h.asked {
		filled = append(filled, w.Synced())
	}
	for _, loop := range loops {
		h.loops = append(h.loops, func(ctx context.Context) { loop.Run(ctx, filled...) })
	}
}

// Run runs the watches and the jobs until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	parts := slices.Clone(h.loops)
	for _, w := range h.watches {
		parts = append(parts, w.Run)
	}
	reconcile.RunAll(ctx, parts...)
}

var errStarting = errors.New("starting")

func (h *Hub) synced(key watchKey, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.errors[key] = err
	starting := false
	byResource := func(a, b watchKey) int { return cmp.Compare(a.resource, b.resource) }
	for _, watched := range slices.SortedFunc(maps.Keys(h.errors), byResource) {
		switch err := h.errors[watched]; {
		case errors.Is(err, errStarting):
			starting = true
		case err != nil:
			h.report(fmt.Errorf("watch %s: %w", watched.resource, explain.Hub(h.Client.Host(), err)))
			return
		}
	}
	if !starting {
		h.report(nil)
	}
}
