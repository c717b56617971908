package live

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// searchTimeout is how long a kind that cannot be read holds up a search, on a cluster that otherwise answers.
const searchTimeout = 5 * time.Second

// Search limits how long a search for a work's objects may fail. One broken
// aggregated API must not hold up a work for ever. Giving up is safe: an object
// that the search misses counts as one that the work did not create.
type Search struct {
	failingSince time.Time
}

// Result takes the failure of one try, or nil. It returns an error for as long
// as the search should be tried again. An outage of the whole cluster does not
// count towards the timeout.
func (s *Search) Result(ctx context.Context, view *View, failure error) error {
	if failure == nil {
		s.failingSince = time.Time{}
		return nil
	}
	_, err := kube.Metadata(kube.AppliedManifestWorks).On(view.Client).Get(ctx, view.name)
	switch clusterAnswers := err == nil || apierrors.IsNotFound(err); {
	case !clusterAnswers:
		s.failingSince = time.Time{}
	case s.failingSince.IsZero():
		s.failingSince = time.Now()
	case time.Since(s.failingSince) >= searchTimeout:
		return nil
	}
	return fmt.Errorf("look for the work's objects: %w", failure)
}

// Unsearchable reports whether a read failed in a way that waiting would not fix.
func Unsearchable(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err)
}
