package leader

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

var (
	errTaken   = errors.New("another process holds the Lease")
	errOverdue = errors.New("the Lease was not renewed in time")
)

// term is one unbroken period in which this process leads.
type term struct {
	*candidate
	lease *coordinationv1.Lease
	// renewed is when the last successful write was sent. No standby saw it sooner.
	renewed time.Time
}

// acquire makes this process the holder of a free Lease. If free is nil, it creates the Lease.
func (c *candidate) acquire(ctx context.Context, free *coordinationv1.Lease) (*term, error) {
	t := &term{candidate: c, lease: &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: c.Name}}}
	if free != nil {
		t.lease = free.DeepCopy()
	}
	spec := &t.lease.Spec
	if free != nil && holder(free) != c.Identity {
		spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, 0) + 1)
	}
	spec.AcquireTime, spec.LeaseDurationSeconds = new(metav1.NowMicro()), new(int32(c.Duration.Seconds()))
	return t, t.write(ctx, c.Identity)
}

// serve runs job until ctx ends, or until this process may have lost the Lease.
func (t *term) serve(ctx context.Context, job func(context.Context)) {
	t.Log.Info("leading")
	jobCtx, end := context.WithCancelCause(ctx)
	reconcile.RunAll(jobCtx, job, func(ctx context.Context) { t.renewUntilEnd(ctx, end) })
	if ctx.Err() == nil {
		t.Log.Warn("no longer leading", zap.Error(context.Cause(jobCtx)))
	} else if err := t.update(context.WithoutCancel(ctx), ""); err != nil {
		t.Log.Warn("the Lease was not released, so a standby waits for it to expire", zap.Error(err))
	}
}

// renewUntilEnd renews the Lease until ctx ends, and calls end if it cannot.
func (t *term) renewUntilEnd(ctx context.Context, end context.CancelCauseFunc) {
	remaining := func() time.Duration { return t.Duration*4/5 - time.Since(t.renewed) }
	// The deadline has a timer of its own, so that a request that hangs cannot delay it.
	overdue := time.AfterFunc(remaining(), func() { end(errOverdue) })
	defer overdue.Stop()
	due := time.NewTimer(t.Duration / 3)
	for {
		select {
		case <-ctx.Done():
			return
		case <-due.C:
		case <-t.changed:
			if seen := t.watched.Get(t.Namespace, t.Name); seen != nil &&
				!kube.Newer(seen.ResourceVersion, t.lease.ResourceVersion) {
				continue
			}
		}
		switch err := t.update(ctx, t.Identity); {
		case errors.Is(err, errTaken):
			end(err)
			return
		case err == nil:
			overdue.Reset(remaining())
			due.Reset(t.Duration / 3)
			t.report(nil)
		case ctx.Err() == nil:
			due.Reset(t.Duration / 30)
			t.report(err)
		}
	}
}

// update is like write, but tries again after someone else's edit, unless that edit has ended the term.
func (t *term) update(ctx context.Context, holderIdentity string) error {
	ctx, cancel := context.WithTimeout(ctx, t.Duration/3)
	defer cancel()
	if err := t.write(ctx, holderIdentity); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) &&
		!apierrors.IsAlreadyExists(err) {
		return err
	}
	switch stored, err := t.leases.Get(ctx, t.Name); {
	case apierrors.IsNotFound(err):
		t.lease.ObjectMeta = metav1.ObjectMeta{Name: t.Name}
	case err != nil:
		return err
	case holder(stored) == t.Identity && stored.Spec.AcquireTime.Equal(t.lease.Spec.AcquireTime):
		t.lease = stored
	default:
		t.duplicate = t.duplicate || holder(stored) == t.Identity
		t.watched.Store(stored)
		return errTaken
	}
	return t.write(ctx, holderIdentity)
}

// write stores the Lease in one request, if nobody else has written it.
func (t *term) write(ctx context.Context, holderIdentity string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, t.Duration/4)
	defer cancel()
	lease, sent := t.lease.DeepCopy(), time.Now()
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &holderIdentity, new(metav1.NewMicroTime(sent))
	if lease.ResourceVersion == "" {
		lease, err = t.leases.CreateWithNamespace(ctx, lease)
	} else {
		lease, err = t.leases.Update(ctx, lease)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		t.client.Reconnect() // the connection may have died without an error
	}
	if err == nil {
		t.lease, t.renewed = lease, sent
	}
	return err
}
