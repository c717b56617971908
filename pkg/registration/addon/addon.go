// Package addon serves the hub's add-ons (ManagedClusterAddOns) as a stock agent does. It keeps each add-on's hub
// credentials in Secrets on the cluster, and reports whether the add-on renews its Lease.
//
// It never writes or deletes a Secret that is not the add-on's, and never requests a
// certificate that would give an add-on the agent's own identity.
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
	// unservedRetry is how long to wait before trying again on a hub that has no add-on API.
	unservedRetry = time.Minute
	// clockCheck is the longest sleep, because timers stand still while a machine is suspended.
	clockCheck = time.Minute
	// Writes are rate-limited, because another writer may undo each of them.
	statusPeriod = 2 * time.Second
	secretPeriod = time.Minute
	writeBurst   = 10
)

// Options are the settings of the agent's own certificate, which apply to add-ons too.
type Options struct {
	// CertificateLifetime is the lifetime to ask for in a CSR. Zero leaves it to the hub.
	CertificateLifetime time.Duration
	// RenewAfter, if set, brings renewal forward to that long after the
	// certificate was issued or the agent started.
	RenewAfter time.Duration
}

// Component returns the part of the agent that serves add-ons. It does not affect the agent's readiness.
func Component(env daemon.Env, opts Options) registration.Component {
	return func(ctx context.Context, hub *kube.Client, accepted <-chan struct{}) {
		hubInfo, ok := registration.Hub(ctx)
		if !ok {
			return
		}
		for {
			for _, version := range []string{v1beta1, v1alpha1} {
				ctl := &controller{
					opts: opts, log: env.Log, local: env.Client, hub: hub, hubInfo: hubInfo, states: map[string]*addOnState{},
				}
				ctl.run(ctx, version, accepted)
			}
			if !retry.Sleep(ctx, unservedRetry) {
				return
			}
		}
	}
}

// controller reconciles the add-ons of one hub, using one version of their API.
type controller struct {
	opts       Options
	log        *zap.Logger
	local, hub *kube.Client
	hubInfo    registration.HubInfo

	api    kube.Resource[*addOn]
	addOns *kube.Cache[*addOn]
	loop   *reconcile.Loop
	// The loop has one worker, and only that uses states.
	states map[string]*addOnState
}

// addOnState is what the controller remembers about one add-on.
type addOnState struct {
	wake          func()
	credentials   map[objectKey]*credential
	lease         *lease
	statusLimiter *rate.Limiter
	// noDriverField says that the hub's CRD has no field for the driver, so writing it is pointless.
	noDriverField bool
}

// run reconciles add-ons until ctx ends, or until the hub turns out not to serve that API version.
func (ctl *controller) run(ctx context.Context, version string, accepted <-chan struct{}) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	addOnType := kube.Type[*addOn]{Group: group, Version: version, Resource: "managedclusteraddons"}
	ctl.api = addOnType.On(ctl.hub).In(ctl.cluster())
	ctl.loop = reconcile.New(reconcile.Options{Name: "addon", MaxBackoff: 15 * time.Second, Log: ctl.log}, ctl.reconcile)
	ctl.addOns = kube.NewCache(ctl.api, kube.CacheOptions[*addOn]{
		Trim:     kube.WithoutManagedFields[*addOn],
		OnChange: func(change kube.Change[*addOn]) { ctl.loop.Add(change.New.Name) },
		OnSync: func(err error) {
			if apierrors.IsNotFound(err) {
				cancel()
			}
		},
	})
	// Status that was held back because of a clone is due once the clone has gone.
	defer registration.Clones(ctx).Notify(func(registration.CloneState) {
		for _, a := range ctl.addOns.List() {
			ctl.loop.Add(a.Name)
		}
	})()
	reconcile.RunAll(ctx, ctl.addOns.Run, func(ctx context.Context) { ctl.loop.Run(ctx) }, func(ctx context.Context) {
		for {
			select {
			case <-accepted:
				ctl.addOns.Poke()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (ctl *controller) cluster() string { return ctl.hubInfo.Identity.Cluster }

func (ctl *controller) reconcile(ctx context.Context, name string) (time.Duration, error) {
	a, t := ctl.addOns.Get(ctl.cluster(), name), ctl.states[name]
	if a == nil {
		return 0, ctl.forget(ctx, name)
	}
	if t == nil {
		t = &addOnState{
			wake: func() { ctl.loop.Add(name) }, credentials: map[objectKey]*credential{},
			statusLimiter: rate.NewLimiter(rate.Every(statusPeriod), writeBurst),
		}
		ctl.states[name] = t
	}
	r := newReport(a)
	desired, invalid := a.desiredCredentials(ctl.hubInfo.Identity)
	if invalid == nil {
		r.fail(ctl.setCredentials(ctx, t, desired, a.DeletionTimestamp == nil))
	}
	ctl.syncCredentials(ctx, t, a, r, invalid)
	ctl.syncLease(ctx, t, a, r)
	if registration.Clones(ctx).State() != registration.Cloned {
		r.fail(ctl.publish(ctx, t, a, r))
	}
	return r.again, errors.Join(r.errs...)
}

// forget removes the Secrets of an add-on that has gone.
func (ctl *controller) forget(ctx context.Context, name string) error {
	t := ctl.states[name]
	if t == nil {
		return nil
	}
	t.dropLease()
	if err := ctl.setCredentials(ctx, t, nil, true); err != nil {
		return err
	}
	delete(ctl.states, name)
	return nil
}

// setCredentials starts to manage the desired credentials. It removes the others only if prune is
// set, because an add-on that is being deleted may need them to clean up.
func (ctl *controller) setCredentials(
	ctx context.Context, t *addOnState, desired map[objectKey]desiredCredential, prune bool,
) error {
	for at, d := range desired {
		if t.credentials[at] == nil {
			t.credentials[at] = ctl.newCredential(ctx, at, t.wake)
		}
		t.credentials[at].want(d)
	}
	var errs []error
	for at, c := range t.credentials {
		if _, isDesired := desired[at]; isDesired || !prune {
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

// runningCache is a cache with the function that stops it.
type runningCache[T kube.Object] struct {
	*kube.Cache[T]
	stop func()
}

// startCache starts a cache that calls wake when a selected object or the watch's health changes.
func startCache[T interface {
	kube.Object
	metav1.Object
}](ctx context.Context, resource kube.Resource[T], selector kube.Selector, wake func()) runningCache[T] {
	cache := kube.NewCache(resource, kube.CacheOptions[T]{
		Selector: selector, Trim: kube.WithoutManagedFields[T],
		OnChange: func(kube.Change[T]) { wake() },
		OnSync:   func(error) { wake() },
	})
	return runningCache[T]{Cache: cache, stop: reconcile.Start(ctx, cache.Run)}
}
