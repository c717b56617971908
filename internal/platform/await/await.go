// Package await lets a command wait until Kubernetes objects reach some state.
//
// A Watcher runs caches of the objects, and repeats a check each time one of
// them changes, so waiting never polls the API server. The package prints
// nothing: it reports progress through a callback. A wait that times out
// returns an error that says what was still missing.
package await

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

// pausePerWaiter is how long a waiter pauses after a change, for each other waiter.
const pausePerWaiter = 200 * time.Microsecond

// NotYet is the error of a check that may pass once something changes.
type NotYet struct {
	// Step says what is still missing, and is reported as progress.
	Step string
	// Advice is added to the error if the wait times out.
	Advice string
	// Detail replaces Step in the error if the wait times out. It is used only without Advice.
	Detail string
}

func (n NotYet) Error() string {
	if n.Advice == "" {
		return cmp.Or(n.Detail, n.Step)
	}
	return n.Step + ": " + n.Advice
}

// Progress receives the Step of a NotYet each time it changes. A nil Progress reports nothing.
type Progress func(step string)

// Watcher runs caches, and repeats checks whenever one of them changes.
// Several goroutines may wait on one Watcher.
type Watcher struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	waiters atomic.Int64

	mu      sync.Mutex
	changed chan struct{}    // closed and replaced at each change
	failing map[string]error // the last error of each resource's watch
}

// NewWatcher returns a Watcher whose caches run until ctx ends or Stop is called.
func NewWatcher(ctx context.Context) *Watcher {
	ctx, cancel := context.WithCancel(ctx)
	return &Watcher{ctx: ctx, cancel: cancel, changed: make(chan struct{}), failing: map[string]error{}}
}

// Stop ends the caches and waits for them. It may be called more than once.
func (w *Watcher) Stop() {
	w.cancel()
	w.running.Wait()
}

// Watch starts a cache of the selected objects. Call its Wait before reading it.
func Watch[T kube.Object](w *Watcher, resource kube.Resource[T], selector kube.Selector) *kube.Cache[T] {
	return WatchChanges(w, resource, selector, func(kube.Change[T]) {})
}

// WatchChanges is Watch for a caller that must see every change, such as the
// last state of a deleted object. It calls onChange before it repeats the checks.
func WatchChanges[T kube.Object](
	w *Watcher, resource kube.Resource[T], selector kube.Selector, onChange func(kube.Change[T]),
) *kube.Cache[T] {
	cache := kube.NewCache(resource, kube.CacheOptions[T]{
		Selector: selector,
		OnChange: func(change kube.Change[T]) {
			onChange(change)
			w.Notify(resource.Resource, nil)
		},
		OnSync: func(err error) { w.Notify(resource.Resource, err) },
	})
	w.running.Go(func() { cache.Run(w.ctx) })
	return cache
}

// Notify repeats the checks, and records whether the watch of a resource is failing.
func (w *Watcher) Notify(resource string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failing[resource] = err
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *Watcher) nextChange() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed
}

// Until repeats check until it returns something other than a NotYet, and
// returns that. If ctx ends first, the error wraps the last NotYet.
func (w *Watcher) Until(ctx context.Context, progress Progress, check func() error) error {
	w.waiters.Add(1)
	defer w.waiters.Add(-1)
	for reported := ""; ; {
		changed := w.nextChange()
		err := check()
		pending, ok := errors.AsType[NotYet](err)
		if !ok {
			return err
		}
		if progress != nil && pending.Step != reported {
			reported = pending.Step
			progress(reported)
		}
		select {
		case <-changed:
			// Each change wakes every waiter. The pause lets hundreds of waiters handle changes in batches.
			retry.Sleep(ctx, time.Duration(w.waiters.Load()-1)*pausePerWaiter)
		case <-ctx.Done():
			return w.timeoutError(pending)
		}
	}
}

// timeoutError names a failing watch if there is one, because the check then saw stale objects.
func (w *Watcher) timeoutError(pending NotYet) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for resource, err := range w.failing {
		if err != nil && !explain.Unserved(err) {
			return fmt.Errorf("timed out, unable to watch %s: %w", resource, err)
		}
	}
	return fmt.Errorf("timed out: %w", pending)
}

// Synced waits for the first list of several caches. Pass it their Wait methods.
func Synced(ctx context.Context, waits ...func(context.Context) error) error {
	for _, wait := range waits {
		if err := wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
