package work

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
)

const (
	// crdCheckInterval is the least time between two reads of the CRD, so that a burst of deletions shares a few.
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
	// asked is when the latest successful read began, and crd is its answer: nil if the CRD is gone.
	asked time.Time
	crd   *metav1.PartialObjectMetadata
}

// wentWithHub reports whether a work's deletion may be due to that of the CRD.
// deleted is the work's deletionTimestamp, and seen is when the agent learned
// of it. The answer comes from a read that began after that.
func (c *crdCheck) wentWithHub(ctx context.Context, deleted *metav1.Time, seen time.Time) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.asked.After(seen) {
		if !retry.Sleep(ctx, time.Until(c.asked.Add(crdCheckInterval))) {
			return false, ctx.Err()
		}
		asked := time.Now()
		crd, err := c.read(ctx)
		if err != nil {
			return false, fmt.Errorf("check that the hub's ManifestWork CRD is not being deleted: %w", err)
		}
		c.asked, c.crd = asked, crd
	}
	return !kube.Intact(c.crd, deleted), nil
}

func (c *crdCheck) read(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	works := kube.ManifestWorks
	crd, err := kube.CRDs.On(c.hub).Get(ctx, works.CRDName())
	if !apierrors.IsForbidden(err) {
		if apierrors.IsNotFound(err) {
			err = nil
		}
		return crd, err
	}
	// A stock hub lets no agent read CRDs. Its discovery needs no right, and
	// stops offering "create" for a CRD that is being deleted.
	if !retry.Sleep(ctx, discoveryLag) {
		return nil, ctx.Err()
	}
	api, err := kube.NewDiscovery(c.hub).Resource(ctx, works.Group, works.Version, works.Resource)
	if api.Creatable {
		crd = &metav1.PartialObjectMetadata{}
	} else if errors.Is(err, kube.ErrUnserved) {
		err = nil
	}
	return crd, err
}
