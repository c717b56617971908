// Package work applies a cluster's ManifestWorks, keeps their objects as
// declared, and reports on them.
//
// One loop takes each work through its whole life; its key is the name of the
// work's AppliedManifestWork, here called its inventory. Three shared tables
// let works see one another: desires (what the hub declares), ledger (what
// each inventory holds) and tracker (what is on the cluster).
package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/keymutex"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/daemon"
	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/health"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/pkg/work/saved"
)

const (
	// workers is how many works are reconciled at once, and how many objects of each.
	workers = 32
	// objectLocks is enough that two objects in flight seldom share one.
	objectLocks = 4096
)

// Options configure an Agent.
type Options struct {
	ClusterName string
	// Namespace holds the saved copies of works.
	Namespace string
	// AgentID marks this agent's inventories, so that it still knows them
	// after its hub's address has changed. The default is Namespace.
	AgentID string
	// EvictionGracePeriod, if set, is how long an abandoned work's objects stay.
	EvictionGracePeriod time.Duration
	// Limiter, if set, holds the agent back while its cluster may have a clone.
	Limiter *Limiter
}

// Agent delivers the works of one hub to one cluster.
type Agent struct {
	env        daemon.Env
	opts       Options
	log        *zap.Logger
	local, hub *kube.Client
	hubHash    string

	works       *kube.Cache[*workv1.ManifestWork]
	inventories *kube.Cache[*workv1.AppliedManifestWork]
	discovery   *kube.Discovery
	desires     *desires
	ledger      *ledger
	tracker     *tracker
	saved       *saved.Store
	reporter    *reporter
	events      *events
	loop        *reconcile.Loop
	crd         *crdCheck
	// outdated says that the cluster may have been restored, which voids all that the agent remembers of it.
	outdated reconcile.Signal

	strays strays

	// locks make each object's take-up, write and release one step across works.
	locks keymutex.KeyMutex
	// arrivals counts the namespaces and CRDs seen to change, any of which may mend a failure.
	arrivals atomic.Int64

	mu     sync.Mutex
	states map[string]*state
	// waiting holds the works with a manifest that failed.
	waiting map[string]bool
}

// New returns an agent that takes its works from hub.
func New(env daemon.Env, hub *kube.Client, opts Options) *Agent {
	opts.AgentID = cmp.Or(opts.AgentID, opts.Namespace)
	opts.Limiter = cmp.Or(opts.Limiter, &Limiter{})
	reportWorks, reportInventories := env.Health.Part("work"), env.Health.Part("inventory")
	a := newLocal(env.Client, HubHash(hub.Host()), opts, env.Log, reportInventories)
	a.env, a.crd = env, &crdCheck{hub: hub}
	a.hub, a.events = hub, newEvents(env.Client, hub, env.Log)
	a.saved = saved.New(kube.Secrets.On(env.Client).In(opts.Namespace), hash(opts.AgentID)[:8], a.copyToSave, env.Log)
	a.works = kube.NewCache(kube.ManifestWorks.On(hub).In(opts.ClusterName), kube.CacheOptions[*workv1.ManifestWork]{
		Trim: kube.WithoutManagedFields[*workv1.ManifestWork], OnChange: a.workChanged,
		OnSync: func(err error) {
			if err == nil {
				a.worksListed()
			}
			reportWorks(a.explainHub(err))
		},
	})
	a.reporter = newReporter(a.works, a.hubWorks(), opts.Limiter, func(work string) { a.saved.Touch(a.inventoryName(work)) }, env.Log)
	opts.Limiter.onChange(a.limitsChanged)
	return a
}

// newLocal returns as much of an agent as needs no hub.
func newLocal(local *kube.Client, hubHash string, opts Options, log *zap.Logger, reportInventories func(error)) *Agent {
	a := &Agent{
		opts: opts, log: log, local: local, hubHash: hubHash,
		discovery: kube.NewDiscovery(local), ledger: newLedger(), desires: newDesires(),
		locks: keymutex.NewHashed(objectLocks), states: map[string]*state{}, waiting: map[string]bool{},
		outdated: reconcile.NewSignal(),
	}
	a.loop = reconcile.New(reconcile.Options{Name: "work", Workers: workers, Log: log}, a.reconcile)
	a.tracker = newTracker(local, a.desires.keepBody, a.objectChanged, a.loop.Add)
	a.inventories = kube.NewCache(kube.AppliedManifestWorks.On(local), kube.CacheOptions[*workv1.AppliedManifestWork]{
		Trim: kube.WithoutManagedFields[*workv1.AppliedManifestWork], OnChange: a.inventoryChanged,
		OnSync: func(err error) {
			if diagnose.Unserved(err) {
				err = errors.New("this cluster lacks the AppliedManifestWork CRD: run `spokectl join` on it")
			}
			reportInventories(err)
		},
	})
	return a
}

// HubHash is what the names of a hub's inventories start with.
func HubHash(server string) string { return hash(server) }

// Run works until ctx ends. A value on accepted, which may be nil, says that
// the hub has just granted rights, so that there is no need to wait for a retry.
func (a *Agent) Run(ctx context.Context, accepted <-chan struct{}) {
	for current := a; ; current = New(a.env, a.hub, a.opts) {
		stop := reconcile.Start(ctx, func(ctx context.Context) { current.runParts(ctx, accepted) })
		select {
		case <-current.outdated:
			// The agent is safe to stop at any moment, so starting afresh is the one way to recover.
			a.log.Info("the cluster has changed while it was not watched, as after a restore, so the work agent reads it afresh")
		case <-ctx.Done():
		}
		if stop(); ctx.Err() != nil {
			return
		}
	}
}

func (a *Agent) runParts(ctx context.Context, accepted <-chan struct{}) {
	defer worksByState.Reset()
	reconcile.RunAll(ctx, a.works.Run, a.inventories.Run, a.tracker.run, a.events.run, a.useSavedCopies,
		func(ctx context.Context) { a.loop.Run(ctx, a.inventories.Synced()) },
		func(ctx context.Context) { a.reporter.loop.Run(ctx) },
		func(ctx context.Context) { a.saved.Run(ctx, a.works.Synced()) },
		func(ctx context.Context) {
			for ctx.Err() == nil {
				select {
				case <-accepted:
					a.works.Poke()
				case <-ctx.Done():
				}
			}
		})
}

func (a *Agent) explainHub(err error) error {
	if apierrors.IsForbidden(err) {
		return health.Waiting(fmt.Sprintf("the hub does not let this agent read the works of %s, which it must accept first", a.opts.ClusterName))
	}
	return diagnose.Hub(a.hub.Host(), err)
}

// hubWorks is for writes, whose answers need carry only the new version.
func (a *Agent) hubWorks() hubWorks {
	return kube.Metadata(kube.ManifestWorks).On(a.hub).In(a.opts.ClusterName)
}

// inventoryName is the stock name of a work's AppliedManifestWork.
func (a *Agent) inventoryName(work string) string { return a.hubHash + "-" + work }
