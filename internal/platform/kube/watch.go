package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/spokelet/spokelet/internal/platform/retry"
)

const (
	// A watch lasts between one and two times this, so that a fleet's agents do not all reconnect together.
	watchLife = 15 * time.Minute
	// A watch that ends sooner than this, and without an event, counts as failed.
	shortWatch = time.Second
	// A resource that is not served seldom appears, so it is asked for less often.
	unservedRetry = 30 * time.Second
	refusedRetry  = 30 * time.Second
	optionalRetry = 10 * time.Minute
)

// Run keeps the cache current until ctx ends.
//
// Unlike client-go's reflector it lists again after every failure. Resuming
// would hide an outage from readiness, and would wait forever on a server that
// was restored to an earlier resource version.
func (c *Cache[T]) Run(ctx context.Context) {
	defer c.exportProgress()()
	backoff := retry.Backoff{Max: 4 * time.Second}
	var failingSince time.Time
	for {
		started, current := time.Now(), false
		err := c.listAndWatch(ctx, func() { current = true })
		if ctx.Err() != nil {
			return
		}
		if c.broken.Store(true); current && c.opts.OnBreak != nil {
			c.opts.OnBreak()
		}
		took := time.Since(started)
		if current && took > 10*shortWatch {
			backoff.Reset()
		}
		if current || failingSince.IsZero() {
			failingSince = time.Now()
		}
		delay := backoff.Next()
		if err != nil {
			c.fail(err)
			switch refused := apierrors.IsForbidden(err); {
			case backoff.AtMax() && c.opts.Optional && (refused || apierrors.IsNotFound(err)):
				delay = optionalRetry
			case backoff.AtMax() && apierrors.IsNotFound(err):
				delay = unservedRetry
			case refused && !current:
				delay = max(delay, afterRefusal(took, time.Since(failingSince)))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		case <-c.retryNow:
			backoff.Reset()
		}
		c.resource.client.AwaitGate(ctx)
	}
}

// afterRefusal returns the wait after a 403. It grows with the server's response
// time and with how long it has refused, because the controller that is to grant
// the missing rights needs the same server's time.
func afterRefusal(took, refusedFor time.Duration) time.Duration {
	return wait.Jitter(min(max(4*took, refusedFor/4), refusedRetry), 0.25)
}

// Poke ends the wait before the next try, for a caller who knows that it will work now.
func (c *Cache[T]) Poke() { c.retryNow.Notify() }

// listAndWatch returns nil when all that is needed is a new list.
func (c *Cache[T]) listAndWatch(ctx context.Context, listed func()) error {
	c.beginList()
	items, version, err := c.resource.list(ctx, c.opts.Selector)
	if err != nil {
		return err
	}
	listed()
	c.replace(items, version)
	for {
		started, from := time.Now(), c.position()
		resume, err := c.watch(ctx)
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			return nil
		}
		if !resume || from == c.position() && time.Since(started) < shortWatch {
			return err
		}
	}
}

// watch follows one watch request. It can be resumed if the server ended it in
// good order, as it does at the timeout and to a watcher that falls behind.
func (c *Cache[T]) watch(ctx context.Context) (resume bool, err error) {
	life := wait.Jitter(watchLife, 1)
	ctx, cancel := context.WithTimeout(ctx, life+time.Minute)
	defer cancel()
	stream, err := c.resource.selecting(c.opts.Selector).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", c.position()).Param("timeoutSeconds", strconv.Itoa(int(life.Seconds()))).Stream(ctx)
	if err != nil {
		return false, err
	}
	defer stream.Close()

	for next := events(stream); ; {
		kind, data, err := next()
		if err != nil {
			// If the server is unreachable, the list that follows says why.
			return errors.Is(err, io.EOF), nil
		}
		if kind == watch.Error && !bytes.HasPrefix(data, protobufPrefix) {
			failure := &apierrors.StatusError{}
			return false, cmp.Or(Unmarshal(data, &failure.ErrStatus), error(failure))
		}
		obj, err := c.resource.decode(data)
		if err != nil || kind == watch.Error {
			return false, err
		}
		c.observe(kind, obj)
	}
}
