package inventory

import (
	"context"
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/work/live"
	"github.com/spokelet/spokelet/pkg/work/object"
)

// unconfirmedWrite stands for the writes of one object that got no clear
// answer, and so may have created it. Their creation proofs stay valid in
// memory, even after the inventory is written again.
type unconfirmedWrite struct {
	id     object.ID
	api    kube.API
	proofs []string
	// unread says that the object has not been read since the last of the writes.
	unread bool
}

// NoteFailedWrite remembers the marker of a write that failed, unless the API server clearly refused it.
func (inv *Inventory) NoteFailedWrite(api kube.API, id object.ID, marker object.Marker, err error) {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if err == nil || marker.CreationProof == "" || answered && status.ErrStatus.Code < http.StatusInternalServerError {
		return
	}
	proofs := inv.Store.index.unconfirmedProofs(inv.Name, id)
	if !slices.Contains(proofs, marker.CreationProof) {
		proofs = append(slices.Clone(proofs), marker.CreationProof)
	}
	inv.Store.index.setUnconfirmed(inv.Name, unconfirmedWrite{id: id, api: api, proofs: proofs, unread: true})
}

// confirmWrites reads each object with an unconfirmed write, and lists it if the
// write took effect. The watch would do so too, but perhaps only after the
// inventory has been saved without the object, or deleted.
func (inv *Inventory) confirmWrites(ctx context.Context) error {
	failure := reconcile.ForEach(inv.Store.index.unreadWrites(inv.Name), func(write unconfirmedWrite) error {
		obj, err := inv.view.Get(ctx, write.api, write.id)
		if err != nil && !live.Unsearchable(err) {
			return write.id.Redact(err)
		}
		if err == nil && obj != nil {
			inv.Store.ListIfProven(write.api, obj)
		}
		// The last write may still be on its way to the API server, so its proof stays valid.
		write.proofs, write.unread = write.proofs[len(write.proofs)-1:], false
		inv.Store.index.setUnconfirmed(inv.Name, write)
		return nil
	})
	return inv.search.Result(ctx, inv.view, failure)
}

func (x *index) setUnconfirmed(inventory string, write unconfirmedWrite) {
	x.mu.Lock()
	defer x.mu.Unlock()
	l := x.lists[inventory]
	if l == nil {
		return
	}
	if l.unconfirmed == nil {
		l.unconfirmed = map[object.ID]unconfirmedWrite{}
	}
	// Once the object is listed, its unconfirmed write is settled, and a read must not record it again.
	if _, known := l.unconfirmed[write.id]; known || write.unread {
		l.unconfirmed[write.id] = write
	}
}

func (x *index) unconfirmedProofs(inventory string, id object.ID) []string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if l := x.lists[inventory]; l != nil {
		return l.unconfirmed[id].proofs
	}
	return nil
}

func (x *index) unreadWrites(inventory string) (unread []unconfirmedWrite) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if l := x.lists[inventory]; l != nil {
		for _, write := range l.unconfirmed {
			if write.unread {
				unread = append(unread, write)
			}
		}
	}
	return unread
}
