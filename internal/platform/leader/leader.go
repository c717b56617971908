// Package leader lets one of several processes work while the others stand by,
// by way of a Lease. No clock is compared with another's: each process times
// the Lease from when it last saw it change.
package leader

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/retry"
)

// DefaultDuration is how long a dead leader keeps the others waiting.
const DefaultDuration = 15 * time.Second

// Options describe one candidate in one election.
type Options struct {
	// Namespace and Name name the Lease.
	Namespace, Name string
	// Identity differs between live candidates. One that finds its own on the
	// Lease assumes that it has been restarted, and leads at once.
	Identity string
	// Duration is the Lease's, in whole seconds. The leader renews after a
	// third of it, and stops its job after four fifths without success.
	Duration time.Duration
	Log      *zap.Logger
	// Report hears what keeps this process from leading or standing by, or nil.
	Report func(error)
}

type candidate struct {
	Options
	client  *kube.Client
	leases  kube.Resource[*coordinationv1.Lease]
	watched *kube.Cache[*coordinationv1.Lease]
	changed reconcile.Signal
	// duplicate says that another live process has been seen to use this identity.
	duplicate bool
}

// Run runs job whenever this process leads, until ctx ends. The job's context
// ends before another process can lead, and the Lease is released once the job
// has returned. client must serve nothing else, so that renewals never queue.
func Run(ctx context.Context, client *kube.Client, opts Options, job func(context.Context)) {
	opts.Duration = cmp.Or(opts.Duration, DefaultDuration)
	opts.Log = opts.Log.With(zap.String("lease", opts.Name), zap.String("identity", opts.Identity))
	c := &candidate{
		Options: opts, client: client, leases: kube.Leases.On(client).In(opts.Namespace), changed: reconcile.NewSignal(),
	}
	c.watched = kube.NewCache(c.leases, kube.CacheOptions[*coordinationv1.Lease]{
		Selector: kube.Named(opts.Name),
		OnChange: func(kube.Change[*coordinationv1.Lease]) { c.changed.Notify() },
		OnSync:   func(error) { c.changed.Notify() },
	})
	defer reconcile.Start(ctx, c.watched.Run)()
	for won := c.standBy(ctx); won != nil; won = c.standBy(ctx) {
		won.serve(ctx, job)
	}
}

// standBy returns once this process holds the Lease, or nil when ctx ends.
func (c *candidate) standBy(ctx context.Context) *term {
	// last is kept when the Lease is deleted, because its holder may still be working.
	var last *coordinationv1.Lease
	var seen time.Time
	backoff := retry.Backoff{Max: c.Duration / 8}
	for ctx.Err() == nil {
		err := c.watched.Wait(ctx)
		lease := c.watched.Get(c.Namespace, c.Name)
		if lease != nil && (last == nil || lease.ResourceVersion != last.ResourceVersion) {
			if holder(lease) != holder(last) && c.takeoverDelay(lease) > 0 {
				c.Log.Info("standing by", zap.String("leader", holder(lease)))
			}
			last, seen = lease, time.Now()
		}
		wait := c.takeoverDelay(last) - time.Since(seen)
		if err == nil && wait <= 0 {
			var won *term
			if won, err = c.acquire(ctx, lease); err == nil {
				c.Report(nil)
				return won
			}
		}
		if wait <= 0 {
			wait = backoff.Next()
		}
		if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			c.report(err)
		}
		select {
		case <-ctx.Done():
		case <-c.changed:
		case <-time.After(wait):
		}
	}
	return nil
}

// takeoverDelay is how long a Lease must stay unchanged before this process may take it.
func (c *candidate) takeoverDelay(lease *coordinationv1.Lease) time.Duration {
	if h := holder(lease); h == "" || h == c.Identity && !c.duplicate {
		return 0
	}
	return max(c.Duration, time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second)
}

func (c *candidate) report(err error) {
	if err != nil {
		err = fmt.Errorf("cannot use Lease %s/%s: %w", c.Namespace, c.Name, err)
	}
	c.Report(err)
}

func holder(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
