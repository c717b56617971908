package reconcile

import (
	"errors"

	"golang.org/x/sync/errgroup"
)

// Concurrency is how many items ForEach handles at once. It matches the number
// of requests that a client has in flight by default.
const Concurrency = 32

// ForEach calls do for all items concurrently, also after one has failed. It
// returns their errors in the order of the items.
func ForEach[T any](items []T, do func(T) error) error {
	if len(items) == 1 {
		return do(items[0])
	}
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(Concurrency)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return errors.Join(errs...)
}
