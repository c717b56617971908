package work

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/retry"
)

const (
	// stall is how long a stage may go without progress before the next one
	// starts, so that a manifest held up by a webhook does not hold up the rest.
	stall = 2 * time.Second
	// stalledPeriod is how often the rest is checked for drift meanwhile.
	stalledPeriod = 100 * time.Millisecond
	// establishTimeout is how long a work waits for its own CRDs before it reports on them.
	establishTimeout = 5 * time.Second
)

// flight is the applies that one run has under way.
type flight struct {
	*run
	done  chan *item
	slots chan struct{}
	count int
}

// applyAll applies what needs it, stage by stage, and returns when none is under way.
func (r *run) applyAll(ctx context.Context) {
	f := &flight{run: r, done: make(chan *item, len(r.items)), slots: make(chan struct{}, workers)}
	for f.pass(ctx); f.count > 0; {
		select {
		case it := <-f.done:
			f.land(it)
		case <-time.After(stalledPeriod):
			f.pass(ctx)
		}
	}

	failing := slices.ContainsFunc(r.items, func(it *item) bool { return it.failure != nil })
	r.mu.Lock()
	defer r.mu.Unlock()
	if failing {
		r.waiting[r.key] = true
	} else {
		r.earlier = nil
		delete(r.waiting, r.key)
	}
}

func (f *flight) pass(ctx context.Context) {
	for current := range stages {
		var started []*item
		for _, it := range f.items {
			if it.busy || !it.resolved() || stageOf(it.GroupKind()) != current || !f.due(it) || f.settled(it) || ctx.Err() != nil {
				continue
			}
			// Nothing waits for a manifest that has been slow to fail before.
			if it.failure == nil || !it.failure.slow {
				started = append(started, it)
			}
			f.start(ctx, it)
		}
		if len(started) == 0 {
			continue
		}
		f.await(started)
		if current == stageContainers {
			f.awaitKinds(ctx, started)
		}
	}
}

func (f *flight) start(ctx context.Context, it *item) {
	it.busy = true
	f.count++
	go func() {
		f.slots <- struct{}{}
		began := time.Now()
		f.fail(it, f.apply(ctx, it))
		if took := time.Since(began); it.failure != nil {
			// A slow failure holds a request slot, so it is tried less often.
			if it.failure.slow = took > stall; it.failure.slow {
				it.failure.retryAt = it.failure.retryAt.Add(took)
			}
		}
		<-f.slots
		f.done <- it
	}()
}

func (f *flight) land(it *item) {
	it.busy = false
	f.count--
}

// await waits for items to land, for as long as some do.
func (f *flight) await(items []*item) {
	timer := time.NewTimer(stall)
	defer timer.Stop()
	for _, next := range items {
		for next.busy {
			select {
			case it := <-f.done:
				f.land(it)
				timer.Reset(stall)
			case <-timer.C:
				return
			}
		}
	}
}

// awaitKinds gives CRDs that were just written a moment to be served.
func (r *run) awaitKinds(ctx context.Context, written []*item) {
	awaited := func(it *item) bool {
		return !it.busy && it.failure != nil && errors.Is(it.failure.err, kube.ErrUnserved) && slices.ContainsFunc(written, func(crd *item) bool {
			_, group, _ := strings.Cut(crd.id.name, ".")
			return !crd.busy && crd.Group == crdGroup && crd.failure == nil && group == it.Group
		})
	}
	backoff := retry.Backoff{Max: 100 * time.Millisecond}
	for deadline := time.Now().Add(establishTimeout); slices.ContainsFunc(r.items, awaited) && time.Now().Before(deadline); {
		if !retry.Sleep(ctx, backoff.Next()) {
			return
		}
		for _, it := range r.items {
			if awaited(it) {
				it.failure.retryAt = time.Time{}
			}
		}
		r.resolve(ctx)
		r.watchItems(ctx)
	}
}
