package work

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
)

// objectID is an object's identity. It has no version, and a namespace only
// if the resource is namespaced.
type objectID struct{ group, resource, namespace, name string }

func (id objectID) String() string {
	return strings.TrimSuffix(id.resource+"."+id.group, ".") + " " + strings.TrimPrefix(id.namespace+"/"+id.name, "/")
}

func (id objectID) identifier() workv1.ResourceIdentifier {
	return workv1.ResourceIdentifier{Group: id.group, Resource: id.resource, Namespace: id.namespace, Name: id.name}
}

func (id objectID) compare(other objectID) int {
	return cmp.Or(cmp.Compare(id.group, other.group), cmp.Compare(id.resource, other.resource),
		cmp.Compare(id.namespace, other.namespace), cmp.Compare(id.name, other.name))
}

// entry is one object that an inventory holds.
type entry struct {
	objectID
	version string
	uid     types.UID
	// adopted says that no work created it.
	adopted bool
	// copied says that it is adopted, but came with a work's annotation already on it.
	copied bool
	// disposable says that its manifest lets it be deleted nonetheless.
	disposable bool
}

// holder is an inventory's hold on an object.
type holder struct {
	inventory string
	// own is false for the inventory of another agent.
	own             bool
	adopted, copied bool
}

// ledger is what every inventory holds right now. For this agent's own, it
// runs ahead of the stored AppliedManifestWorks.
type ledger struct {
	mu       sync.RWMutex
	books    map[string]*book
	byUID    map[types.UID][]holder
	byMarker map[string][]string
}

type book struct {
	marker  string // "" for another agent's
	entries map[objectID]*entry
	doubts  map[objectID]doubt
}

func newLedger() *ledger {
	return &ledger{books: map[string]*book{}, byUID: map[types.UID][]holder{}, byMarker: map[string][]string{}}
}

// open adds an inventory of this agent, unless it is already there.
func (l *ledger) open(inventory, marker string, entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.books[inventory]; b == nil || b.marker == "" {
		l.replace(inventory, marker, entries)
		l.byMarker[marker] = append(l.byMarker[marker], inventory)
	}
}

// noteForeign sets what another agent's inventory holds.
func (l *ledger) noteForeign(inventory string, entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.books[inventory]; b == nil || b.marker == "" {
		if l.replace(inventory, "", entries); len(entries) == 0 {
			delete(l.books, inventory)
		}
	}
}

// close removes an inventory of this agent.
func (l *ledger) close(inventory string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.books[inventory]; b != nil && b.marker != "" {
		l.replace(inventory, "", nil)
		without(l.byMarker, b.marker, func(name string) bool { return name == inventory })
		delete(l.books, inventory)
	}
}

// replace needs l.mu.
func (l *ledger) replace(inventory, marker string, entries []entry) {
	if old := l.books[inventory]; old != nil {
		for id := range old.entries {
			l.set(inventory, id, nil)
		}
	}
	l.books[inventory] = &book{marker: marker, entries: map[objectID]*entry{}}
	for _, e := range entries {
		l.set(inventory, e.objectID, &e)
	}
}

func (l *ledger) put(inventory string, e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.set(inventory, e.objectID, &e)
}

func (l *ledger) drop(inventory string, id objectID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.set(inventory, id, nil)
}

// set needs l.mu.
func (l *ledger) set(inventory string, id objectID, e *entry) {
	b := l.books[inventory]
	if b == nil {
		return
	}
	if old := b.entries[id]; old != nil {
		// One hold only: an object served in two groups can be listed twice.
		held := false
		without(l.byUID, old.uid, func(h holder) bool {
			first := !held && h.inventory == inventory
			held = held || first
			return first
		})
		delete(b.entries, id)
	}
	if e != nil {
		b.entries[id] = e
		delete(b.doubts, id)
		l.byUID[e.uid] = append(l.byUID[e.uid], holder{inventory: inventory, own: b.marker != "", adopted: e.adopted, copied: e.copied})
	}
}

func without[K comparable, V any](index map[K][]V, key K, remove func(V) bool) {
	if index[key] = slices.DeleteFunc(index[key], remove); len(index[key]) == 0 {
		delete(index, key)
	}
}

func (l *ledger) get(inventory string, id objectID) (e entry, held bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if b := l.books[inventory]; b != nil && b.entries[id] != nil {
		return *b.entries[id], true
	}
	return entry{}, false
}

// list returns an inventory's entries, sorted.
func (l *ledger) list(inventory string) []entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	b := l.books[inventory]
	if b == nil {
		return nil
	}
	entries := make([]entry, 0, len(b.entries))
	for _, e := range b.entries {
		entries = append(entries, *e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.compare(b.objectID) })
	return entries
}

func (l *ledger) holders(uid types.UID) []holder {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Clone(l.byUID[uid])
}

// marking returns the inventories that use a marker: one for each hub address
// that has had a work of that name.
func (l *ledger) marking(marker string) []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Clone(l.byMarker[marker])
}

// own returns the names of this agent's inventories.
func (l *ledger) own() []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Concat(slices.Collect(maps.Values(l.byMarker))...)
}

// expect keeps seals valid for an object that may yet turn out to exist.
func (l *ledger) expect(inventory string, d doubt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.books[inventory]
	if b == nil {
		return
	}
	if b.doubts == nil {
		b.doubts = map[objectID]doubt{}
	}
	// A doubt that has ended, because its object was entered, does not come back as a closed one.
	if _, known := b.doubts[d.id]; known || d.open {
		b.doubts[d.id] = d
	}
}

func (l *ledger) expected(inventory string, id objectID) []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if b := l.books[inventory]; b != nil {
		return b.doubts[id].seals
	}
	return nil
}

func (l *ledger) openDoubts(inventory string) (open []doubt) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if b := l.books[inventory]; b != nil {
		for _, d := range b.doubts {
			if d.open {
				open = append(open, d)
			}
		}
	}
	return open
}
