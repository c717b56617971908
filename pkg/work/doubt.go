package work

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/kube"
)

// recoveryTimeout is how long a kind that cannot be searched holds up its work,
// on a cluster that otherwise answers. After that, an unrecorded object of it
// may count as adopted.
const recoveryTimeout = 5 * time.Second

// doubt is the sealed writes of one object that failed, and may have taken effect.
type doubt struct {
	id    objectID
	api   kube.API
	seals []string
	// open says that the object has not been read since the last of them.
	open bool
}

// noteDoubt keeps the seal of a write valid, unless the server has refused that write.
func (r *run) noteDoubt(it *item, mine marker, err error) {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if err == nil || mine.seal == "" || answered && status.ErrStatus.Code < http.StatusInternalServerError {
		return
	}
	seals := r.ledger.expected(r.key, it.id)
	if !slices.Contains(seals, mine.seal) {
		seals = append(slices.Clone(seals), mine.seal)
	}
	r.ledger.expect(r.key, doubt{id: it.id, api: *it.api, seals: seals, open: true})
}

// settleDoubts reads each object in doubt, which enters it in the ledger if
// the write took effect. The watch would too, but perhaps only after the
// inventory has been written, which voids the seal, or removed.
func (r *run) settleDoubts(ctx context.Context) error {
	doubts := r.ledger.openDoubts(r.key)
	failures := make(chan error, len(doubts))
	together(doubts, func(d doubt) {
		live, err := r.get(ctx, d.api, d.id)
		if err != nil && !unsearchable(err) {
			failures <- err
			return
		}
		if err == nil && live != nil {
			r.recover(d.id, d.api.Version, live)
		}
		// The last write may still be on its way.
		d.seals, d.open = d.seals[len(d.seals)-1:], false
		r.ledger.expect(r.key, d)
	})
	close(failures)
	return r.searched(ctx, <-failures)
}

// unsearchable reports a failure that waiting would not mend.
func unsearchable(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err)
}

// searched returns the failure of a search for the work's objects, until that
// has lasted for recoveryTimeout. An outage of the whole cluster does not count.
func (r *run) searched(ctx context.Context, failure error) error {
	if failure == nil {
		r.searchFailing = time.Time{}
		return nil
	}
	_, err := kube.Metadata(kube.AppliedManifestWorks).On(r.local).Get(ctx, r.key)
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		r.searchFailing = time.Time{}
	case r.searchFailing.IsZero():
		r.searchFailing = time.Now()
	case time.Since(r.searchFailing) >= recoveryTimeout:
		return nil
	}
	return fmt.Errorf("look for the work's objects: %w", failure)
}
