package cli

import (
	"context"
	"errors"
	"sync"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/kube"
)

// progress shows the steps of a wait that concerns subject.
func (p *printer) progress(subject string) await.Progress {
	return func(step string) { p.notef("%s: waiting: %s", subject, step) }
}

// The rest of this file wraps package await, for the commands that do not call it directly yet.

type notYet struct{ step, advice, full string }

func (n notYet) exported() await.NotYet {
	return await.NotYet{Step: n.step, Advice: n.advice, Detail: n.full}
}

func (n notYet) Error() string { return n.exported().Error() }

type watcher struct {
	*await.Watcher
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newWatcher(ctx context.Context) *watcher {
	ctx, cancel := context.WithCancel(ctx)
	return &watcher{Watcher: await.NewWatcher(ctx), ctx: ctx, cancel: cancel}
}

func (w *watcher) stop() {
	w.cancel()
	w.Stop()
	w.running.Wait()
}

func watch[T kube.Object](w *watcher, resource kube.Resource[T], selector kube.Selector) *kube.Cache[T] {
	return await.Watch(w.Watcher, resource, selector)
}

func (w *watcher) notify(resource string, err error) { w.Notify(resource, err) }

func (w *watcher) until(ctx context.Context, show await.Progress, check func() error) error {
	return w.Until(ctx, show, func() error {
		err := check()
		if pending, ok := errors.AsType[notYet](err); ok {
			return pending.exported()
		}
		return err
	})
}

func silently(string) {}

func filled(ctx context.Context, waits ...func(context.Context) error) error {
	return await.Synced(ctx, waits...)
}
