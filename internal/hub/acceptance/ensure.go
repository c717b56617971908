package acceptance

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
)

// owned is a kind of object that the hub keeps for each cluster.
type owned[T state.Object] struct {
	api   kube.Resource[T]
	cache *state.Shared[T]
	// same reports whether a stored object needs no write.
	same func(stored, want T) bool
}

func exists[T state.Object](_, _ T) bool { return true }

// ensure creates or updates want if present is true, and deletes it otherwise.
// It sends no request if the cache shows that there is nothing to do.
func (o owned[T]) ensure(ctx context.Context, want T, present bool) error {
	var none T
	api, stored := o.api.In(want.GetNamespace()), o.cache.Get(want.GetNamespace(), want.GetName())
	switch {
	case present && (stored == none || !o.same(stored, want)):
		// A create costs the server far less than an apply.
		var written T
		var err error
		if stored == none {
			written, err = api.Create(ctx, want)
		}
		if stored != none || apierrors.IsAlreadyExists(err) {
			options := kube.ApplyOptions{FieldManager: "spokelet-hub", Force: true}
			written, _, err = api.Apply(ctx, want.GetName(), want, options)
		}
		if err != nil {
			return fmt.Errorf("write %s %s: %w", api.Kind, want.GetName(), err)
		}
		o.cache.Store(written)
	case !present && stored != none:
		if _, err := api.Delete(ctx, want.GetName(), ""); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s %s: %w", api.Kind, want.GetName(), err)
		}
		o.cache.Forget(stored)
	}
	return nil
}
