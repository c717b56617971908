package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
)

const pacePerWaiter = 200 * time.Microsecond

// notYet is the error of a check that may pass once something changes.
type notYet struct {
	// step is what is awaited, and is shown as progress.
	step string
	// advice is added if the wait is given up.
	advice string
	// full, if set, is said instead of both.
	full string
}

func (n notYet) Error() string {
	if n.advice == "" {
		return cmp.Or(n.full, n.step)
	}
	return n.step + ": " + n.advice
}

// watcher runs caches, and repeats checks whenever one of them changes.
type watcher struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	waiters atomic.Int64

	mu      sync.Mutex
	changed chan struct{}    // closed and replaced at each change
	failing map[string]error // by resource
}

func newWatcher(ctx context.Context) *watcher {
	ctx, cancel := context.WithCancel(ctx)
	return &watcher{ctx: ctx, cancel: cancel, changed: make(chan struct{}), failing: map[string]error{}}
}

func (w *watcher) stop() {
	w.cancel()
	w.running.Wait()
}

// watch starts a cache. Call its Wait before reading it.
func watch[T kube.Object](w *watcher, resource kube.Resource[T], selector kube.Selector) *kube.Cache[T] {
	cache := kube.NewCache(resource, kube.CacheOptions[T]{
		Selector: selector,
		OnChange: func(kube.Change[T]) { w.notify(resource.Resource, nil) },
		OnSync:   func(err error) { w.notify(resource.Resource, err) },
	})
	w.running.Go(func() { cache.Run(w.ctx) })
	return cache
}

func (w *watcher) notify(resource string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failing[resource] = err
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *watcher) next() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed
}

// until returns the first result of check that is not a notYet, and passes
// each new step to show.
func (w *watcher) until(ctx context.Context, show func(step string), check func() error) error {
	w.waiters.Add(1)
	defer w.waiters.Add(-1)
	for shown := ""; ; {
		changed := w.next()
		err := check()
		pending, ok := errors.AsType[notYet](err)
		if !ok {
			return err
		}
		if pending.step != shown {
			shown = pending.step
			show(shown)
		}
		select {
		case <-changed:
			// Each change wakes every waiter, so hundreds of them take changes in batches.
			retry.Sleep(ctx, time.Duration(w.waiters.Load()-1)*pacePerWaiter)
		case <-ctx.Done():
			return w.gaveUp(pending)
		}
	}
}

// gaveUp blames a broken watch first, since what it last showed may be stale.
func (w *watcher) gaveUp(pending notYet) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for resource, err := range w.failing {
		if err != nil && !explain.Unserved(err) {
			return fmt.Errorf("timed out, unable to watch %s: %w", resource, err)
		}
	}
	return fmt.Errorf("timed out: %w", pending)
}

// progress shows the steps of a wait that concerns subject.
func (p *printer) progress(subject string) func(string) {
	return func(step string) { p.notef("%s: waiting: %s", subject, step) }
}

func silently(string) {}

// filled waits for the first list of each cache.
func filled(ctx context.Context, waits ...func(context.Context) error) error {
	for _, wait := range waits {
		if err := wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
