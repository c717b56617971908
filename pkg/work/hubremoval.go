package work

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/retry"
)

const (
	// crdCheckInterval is the least time between two checks, so that a burst of deletions shares a few.
	crdCheckInterval = 20 * time.Millisecond
	// discoveryLag is how long an API server's discovery is given to learn of a CRD's deletion.
	discoveryLag = 250 * time.Millisecond
)

// crdCheck tells a user's deletion of a work from the removal of the hub.
// Kubernetes deletes every work along with the ManifestWork CRD, and nothing
// on a work shows why it is being deleted.
type crdCheck struct {
	hub *kube.Client

	mu sync.Mutex
	// asked is when the latest successful check began, and deleting is its answer.
	asked    time.Time
	deleting bool
}

// hubIsBeingRemoved reports whether the ManifestWork CRD is being deleted or
// is gone. The answer comes from a request that began after since.
func (c *crdCheck) hubIsBeingRemoved(ctx context.Context, since time.Time) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked.After(since) {
		return c.deleting, nil
	}
	if !retry.Sleep(ctx, time.Until(c.asked.Add(crdCheckInterval))) {
		return false, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	asked := time.Now()
	deleting, err := c.ask(ctx)
	if err != nil {
		return false, fmt.Errorf("check that the hub's ManifestWork CRD is not being deleted: %w", err)
	}
	c.asked, c.deleting = asked, deleting
	return deleting, nil
}

func (c *crdCheck) ask(ctx context.Context) (deleting bool, err error) {
	works := kube.ManifestWorks
	switch crd, err := kube.CRDs.On(c.hub).Get(ctx, works.CRDName()); {
	case err == nil:
		return crd.DeletionTimestamp != nil, nil
	case apierrors.IsNotFound(err):
		return true, nil
	case !apierrors.IsForbidden(err):
		return false, err
	}
	// A stock hub lets no agent read CRDs. Its discovery needs no right, and
	// stops offering "create" for a CRD that is being deleted.
	if !retry.Sleep(ctx, discoveryLag) {
		return false, ctx.Err()
	}
	api, err := kube.NewDiscovery(c.hub).Resource(ctx, works.Group, works.Version, works.Resource)
	if errors.Is(err, kube.ErrUnserved) {
		return true, nil
	}
	return !api.Creatable, err
}
