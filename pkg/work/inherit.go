package work

import (
	"slices"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// predecessors returns the other inventories of this name: those from other hub
// addresses, and those of left-over objects.
func (r *run) predecessors() []string {
	return slices.DeleteFunc(r.ledger.marking(markerKey(r.name)), func(other string) bool { return other == r.key })
}

// inherit gives a work all that the very same work held under another address.
// One that only shares its name, or was restored, gets just the objects that it declares.
func (r *run) inherit() {
	if r.inherited {
		return
	}
	r.inherited = true
	for _, other := range r.predecessors() {
		stored := r.inventories.Get("", other)
		if stored == nil {
			continue
		}
		if record := v1alpha1.RecordOf(stored); record.WorkUID != r.work.UID || restored(r.work, record) {
			continue
		}
		r.ledger.open(r.key, markerKey(r.name), nil)
		for _, e := range r.ledger.list(other) {
			if _, held := r.ledger.get(r.key, e.objectID); !held {
				r.ledger.put(r.key, e)
			}
		}
	}
}

// takeOver relieves the predecessors of the objects that the work now holds itself.
func (r *run) takeOver() {
	for _, other := range r.predecessors() {
		for _, e := range r.ledger.list(other) {
			if _, held := r.ledger.get(r.key, e.objectID); held {
				r.ledger.drop(other, e.objectID)
				r.loop.Add(other)
			}
		}
	}
}
