package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

// watcher is the body of a watch on a memCluster. It replays that one's history.
type watcher struct {
	ctx     context.Context
	cluster *memCluster
	selects func(place, object) bool
	changed reconcile.Signal
	next    int
	unread  bytes.Buffer
}

// read serves a list or a watch. It needs m.mu.
func (m *memCluster) read(r *http.Request, scope place, watching bool) (*http.Response, error) {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	selects := func(at place, obj object) bool {
		return at.resource == scope.resource && (scope.namespace == "" || scope.namespace == at.namespace) &&
			(scope.name == "" || scope.name == at.name) && selector.Matches(labels.Set(obj.GetLabels()))
	}
	if watching {
		version, err := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
		if err != nil {
			return nil, errors.New("a watch must follow a list")
		}
		w := &watcher{ctx: r.Context(), cluster: m, selects: selects, changed: reconcile.NewSignal(), next: version - 2}
		m.watchers[w] = true
		return &http.Response{StatusCode: http.StatusOK, Body: w}, nil
	}
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []object        `json:"items"`
	}
	list.Metadata.ResourceVersion = m.version()
	for at, obj := range m.objects {
		if selects(at, obj) {
			list.Items = append(list.Items, obj)
		}
	}
	return answer(http.StatusOK, list)
}

func (w *watcher) Read(p []byte) (int, error) {
	for {
		if err := w.fill(); err != nil {
			return 0, err
		}
		if w.unread.Len() > 0 {
			return w.unread.Read(p)
		}
		select {
		case <-w.changed:
		case <-w.ctx.Done():
			return 0, w.ctx.Err()
		}
	}
}

func (w *watcher) fill() error {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	for ; w.next < len(w.cluster.history); w.next++ {
		if c := w.cluster.history[w.next]; w.selects(c.place, c.obj) {
			event := struct {
				Type   watch.EventType `json:"type"`
				Object object          `json:"object"`
			}{c.kind, c.obj}
			if err := json.NewEncoder(&w.unread).Encode(event); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) Close() error {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	delete(w.cluster.watchers, w)
	return nil
}
