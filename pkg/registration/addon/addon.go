// Package addon does for a hub's add-ons what the stock agent does: it keeps
// their credentials in Secrets on the cluster, and reports their Leases.
package addon

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/daemon"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/registration"
)

const (
	// unservedRetry is the time between questions to a hub that has no add-on API.
	unservedRetry = time.Minute
	// clockCheck bounds a sleep, because timers stand still while a machine is suspended.
	clockCheck = time.Minute
	// Writes are paced, because another writer may undo each of them.
	statusPeriod = 2 * time.Second
	secretPeriod = time.Minute
	writeBurst   = 10
)

// Options are those of the agent's own certificate, which hold for add-ons too.
type Options struct {
	// CertificateLifetime is asked of the signer. Zero leaves it to the hub.
	CertificateLifetime time.Duration
	// RenewAfter, if set, brings renewal forward to that long after the
	// certificate was issued or the agent started.
	RenewAfter time.Duration
}

// Tenant returns the job that serves the hub's add-ons. It has no part in readiness.
func Tenant(env daemon.Env, opts Options) registration.Tenant {
	return func(ctx context.Context, hub *kube.Client, accepted <-chan struct{}) {
		presence, ok := registration.Hub(ctx)
		if !ok {
			return
		}
		for {
			for _, version := range []string{v1beta1, v1alpha1} {
				k := &keeper{opts: opts, log: env.Log, local: env.Client, hub: hub, presence: presence, tended: map[string]*tended{}}
				k.run(ctx, version, accepted)
			}
			if !retry.Sleep(ctx, unservedRetry) {
				return
			}
		}
	}
}

// keeper follows the add-ons of one hub, in one version of their API.
type keeper struct {
	opts       Options
	log        *zap.Logger
	local, hub *kube.Client
	presence   registration.Presence

	api    kube.Resource[*addOn]
	addOns *kube.Cache[*addOn]
	loop   *reconcile.Loop
	// Only the loop's one worker touches this.
	tended map[string]*tended
}

// tended is what the keeper holds for one add-on.
type tended struct {
	wake        func()
	credentials map[place]*credential
	lease       *lease
	statusPace  *rate.Limiter
	// driverless says that the hub's schema has no field for the driver.
	driverless bool
}

// run works until ctx ends, or the hub does not serve that version.
func (k *keeper) run(ctx context.Context, version string, accepted <-chan struct{}) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	k.api = kube.Type[*addOn]{Group: group, Version: version, Resource: "managedclusteraddons"}.On(k.hub).In(k.cluster())
	k.loop = reconcile.New(reconcile.Options{Name: "addon", MaxBackoff: 15 * time.Second, Log: k.log}, k.reconcile)
	k.addOns = kube.NewCache(k.api, kube.CacheOptions[*addOn]{
		Trim:     kube.WithoutManagedFields[*addOn],
		OnChange: func(change kube.Change[*addOn]) { k.loop.Add(change.New.Name) },
		OnSync: func(err error) {
			if apierrors.IsNotFound(err) {
				cancel()
			}
		},
	})
	// Status that was held back because of a clone is due once the clone has gone.
	defer registration.Clones(ctx).Notify(func(registration.CloneState) {
		for _, a := range k.addOns.List() {
			k.loop.Add(a.Name)
		}
	})()
	reconcile.RunAll(ctx, k.addOns.Run, func(ctx context.Context) { k.loop.Run(ctx) }, func(ctx context.Context) {
		for {
			select {
			case <-accepted:
				k.addOns.Poke()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (k *keeper) cluster() string { return k.presence.Identity.Cluster }

func (k *keeper) reconcile(ctx context.Context, name string) (time.Duration, error) {
	a, t := k.addOns.Get(k.cluster(), name), k.tended[name]
	if a == nil {
		return 0, k.forget(ctx, name)
	}
	if t == nil {
		t = &tended{
			wake: func() { k.loop.Add(name) }, credentials: map[place]*credential{},
			statusPace: rate.NewLimiter(rate.Every(statusPeriod), writeBurst),
		}
		k.tended[name] = t
	}
	r := newReport(a)
	wishes, refusal := a.wishes(k.presence.Identity)
	if refusal == nil {
		r.fail(k.align(ctx, t, wishes, a.DeletionTimestamp == nil))
	}
	k.tendCredentials(ctx, t, a, r, refusal)
	k.tendLease(ctx, t, a, r)
	if registration.Clones(ctx).State() != registration.Cloned {
		r.fail(k.publish(ctx, t, a, r))
	}
	return r.again, errors.Join(r.errs...)
}

// forget removes the Secrets of an add-on that has gone.
func (k *keeper) forget(ctx context.Context, name string) error {
	t := k.tended[name]
	if t == nil {
		return nil
	}
	t.dropLease()
	if err := k.align(ctx, t, nil, true); err != nil {
		return err
	}
	delete(k.tended, name)
	return nil
}

// align makes the credentials those that are wished for. Without prune it
// removes none: an add-on that is being deleted may need them to clean up.
func (k *keeper) align(ctx context.Context, t *tended, wishes map[place]wish, prune bool) error {
	for at, w := range wishes {
		if t.credentials[at] == nil {
			t.credentials[at] = k.newCredential(ctx, at, t.wake)
		}
		t.credentials[at].want(w)
	}
	var errs []error
	for at, c := range t.credentials {
		if _, wished := wishes[at]; wished || !prune {
			continue
		}
		if err := c.remove(ctx); err != nil {
			errs = append(errs, err)
			continue
		}
		delete(t.credentials, at)
	}
	return errors.Join(errs...)
}

// followed is a running cache.
type followed[T kube.Object] struct {
	*kube.Cache[T]
	stop func()
}

// follow calls wake when a selected object or the watch's health changes.
func follow[T interface {
	kube.Object
	metav1.Object
}](ctx context.Context, resource kube.Resource[T], selector kube.Selector, wake func()) followed[T] {
	cache := kube.NewCache(resource, kube.CacheOptions[T]{
		Selector: selector, Trim: kube.WithoutManagedFields[T],
		OnChange: func(kube.Change[T]) { wake() },
		OnSync:   func(error) { wake() },
	})
	return followed[T]{Cache: cache, stop: reconcile.Start(ctx, cache.Run)}
}
