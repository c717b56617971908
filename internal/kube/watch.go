package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
			if apierrors.IsNotFound(err) && backoff.AtMax() {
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
		started := time.Now()
		life := wait.Jitter(watchLife, 1)
		err := c.watch(ctx, life)
		switch {
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err):
			return nil
		case err != nil:
			return err
		case time.Since(started) < life-shortWatch:
			// Cut short: the server is stopping, or we fell behind.
			return nil
		}
	}
}

// watch follows one watch request, and returns nil once its stream ends.
func (c *Cache[T]) watch(ctx context.Context, life time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, life+time.Minute)
	defer cancel()
	stream, err := c.resource.selecting(c.opts.Selector).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", c.position()).Param("timeoutSeconds", strconv.Itoa(int(life.Seconds()))).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()

	decoder := json.NewDecoder(stream)
	for {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if decoder.Decode(&event) != nil {
			// If the server is unreachable, the list that follows says why.
			return nil //nolint:nilerr // see above
		}
		if event.Type == watch.Error {
			var status metav1.Status
			if err := json.Unmarshal(event.Object, &status); err != nil {
				return fmt.Errorf("decode watch error: %w", err)
			}
			return &apierrors.StatusError{ErrStatus: status}
		}
		obj, err := c.resource.decode(event.Object)
		if err != nil {
			return err
		}
		c.observe(event.Type, obj)
	}
}
