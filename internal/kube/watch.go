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

	"github.com/spokelet/spokelet/internal/retry"
)

const (
	// A watch lasts one to two times this, to spread the renewals of a fleet.
	watchLife = 15 * time.Minute
	// A watch that ends sooner than this was refused, in effect.
	shortWatch = time.Second
	// A resource that is not served seldom appears, so it is asked for less often.
	unservedRetry = 30 * time.Second
	optionalRetry = 10 * time.Minute
)

// Run keeps the cache current until ctx ends.
//
// Unlike client-go's reflector it lists again after every failure. Resuming
// would hide an outage from readiness, and would wait forever on a server that
// was restored to an earlier resource version.
func (c *Cache[T]) Run(ctx context.Context) {
	backoff := retry.Backoff{Max: 4 * time.Second}
	for {
		started := time.Now()
		err := c.listAndWatch(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(started) > 10*shortWatch {
			backoff.Reset()
		}
		delay := backoff.Next()
		if err != nil {
			c.fail(err)
			switch {
			case !backoff.AtMax():
			case c.opts.Optional && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
				delay = optionalRetry
			case apierrors.IsNotFound(err):
				delay = unservedRetry
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		case <-c.poked:
			backoff.Reset()
		}
	}
}

// Poke ends the wait before the next try, for a caller who knows that it will work now.
func (c *Cache[T]) Poke() { c.poked.Notify() }

// listAndWatch returns nil when all that is needed is a new list.
func (c *Cache[T]) listAndWatch(ctx context.Context) error {
	items, version, err := c.resource.list(ctx, c.opts.Selector)
	if err != nil {
		return err
	}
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
