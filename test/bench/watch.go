package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

// watcher mirrors the objects of one namespace, for steps that wait on them.
type watcher[T kube.Object] struct {
	cache     *kube.Cache[T]
	namespace string

	mu sync.Mutex
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// watch returns a watcher that runs until stop is called or the trial ends, and fails the trial if it cannot.
func watch[T kube.Object](
	t *trial, p *plane, kind kube.Type[T], namespace, labels string,
) (w *watcher[T], stop func(), err error) {
	client, err := kube.New(p.Config, kube.Options{})
	if err != nil {
		return nil, nil, err
	}
	w = &watcher[T]{namespace: namespace, changed: make(chan struct{})}
	w.cache = kube.NewCache(kind.On(client).In(namespace), kube.CacheOptions[T]{
		Selector: kube.Selector{Labels: labels},
		OnChange: func(kube.Change[T]) {
			w.mu.Lock()
			defer w.mu.Unlock()
			close(w.changed)
			w.changed = make(chan struct{})
		},
		OnSync: func(err error) {
			if err != nil {
				t.fail(fmt.Errorf("watch %s: %w", kind.Resource, err))
			}
		},
	})
	stop = reconcile.Start(t.life, w.cache.Run)
	t.later(stop)
	return w, stop, w.cache.Wait(t.life)
}

// get returns an object, or nil.
func (w *watcher[T]) get(name string) T { return w.cache.Get(w.namespace, name) }

// first returns any one object, or nil.
func (w *watcher[T]) first() (object T) {
	if all := w.cache.List(); len(all) > 0 {
		return all[0]
	}
	return object
}

// until calls reached after each change, and returns once it is true.
func (w *watcher[T]) until(ctx context.Context, reached func() bool) error {
	for {
		w.mu.Lock()
		changed := w.changed
		w.mu.Unlock()
		if reached() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
