package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"sync"

	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
)

// watcher mirrors the objects of one namespace, from a time when it has none.
//
// It is not a kube.Cache, because an API server drops watches in a burst and
// that would then list again, at a cost that the subject would be charged for.
type watcher[T kube.Object] struct {
	client *http.Client
	url    string
	query  url.Values

	mu    sync.Mutex
	items map[string]T
	// changed is closed and replaced at each change.
	changed chan struct{}
}

func newWatcher[T kube.Object](config *rest.Config, kind kube.Type[T], namespace, labels string) (*watcher[T], error) {
	address := kube.APIPath(kind.Group, kind.Version)
	if namespace != "" {
		address = path.Join(address, "namespaces", namespace)
	}
	client, err := rest.HTTPClientFor(config)
	return &watcher[T]{
		client: client, url: config.Host + path.Join(address, kind.Resource), changed: make(chan struct{}), items: map[string]T{},
		query: url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "labelSelector": {labels}},
	}, err
}

// watch returns a watcher that runs until stop is called or the trial ends, and fails the trial if it cannot.
func watch[T kube.Object](t *trial, p *plane, kind kube.Type[T], namespace, labels string) (w *watcher[T], stop func(), err error) {
	if w, err = newWatcher(p.Config, kind, namespace, labels); err != nil {
		return nil, nil, err
	}
	stop = reconcile.Start(t.life, func(ctx context.Context) {
		if err := w.run(ctx, func(string) {}); ctx.Err() == nil {
			t.fail(err)
		}
	})
	t.later(stop)
	return w, stop, nil
}

// run passes on the name of each object that changes. Whenever the stream ends, it goes on from there.
func (w *watcher[T]) run(ctx context.Context, changed func(name string)) error {
	for {
		if err := w.follow(ctx, changed); err != nil {
			return fmt.Errorf("watch %s: %w", w.url, err)
		}
	}
}

func (w *watcher[T]) follow(ctx context.Context, changed func(name string)) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url+"?"+w.query.Encode(), nil)
	if err != nil {
		return err
	}
	resp, err := w.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", resp.Status)
	}
	for events := json.NewDecoder(resp.Body); events.More(); {
		var event struct {
			Type   apiwatch.EventType `json:"type"`
			Object T                  `json:"object"`
		}
		err := events.Decode(&event)
		if event.Type == apiwatch.Error {
			return fmt.Errorf("the server cannot go on from resource version %s", w.query.Get("resourceVersion"))
		} else if err != nil {
			return err
		}
		w.query.Set("resourceVersion", event.Object.GetResourceVersion())
		if event.Type != apiwatch.Bookmark {
			w.store(event.Object, event.Type == apiwatch.Deleted)
			changed(event.Object.GetName())
		}
	}
	return nil
}

func (w *watcher[T]) store(object T, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.items[object.GetName()] = object; deleted {
		delete(w.items, object.GetName())
	}
	close(w.changed)
	w.changed = make(chan struct{})
}

// get returns an object, or nil.
func (w *watcher[T]) get(name string) T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.items[name]
}

// first returns any one object, or nil.
func (w *watcher[T]) first() (object T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, object = range w.items {
		break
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
