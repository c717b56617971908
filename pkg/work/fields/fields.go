// Package fields finds drift from an object's managedFields.
//
// Whoever changes or removes a field takes it from the manager that applied
// it. So a declared field has drifted exactly when its manager no longer owns
// it. No value is compared, which is why defaults, injected fields and other
// spellings of a value never count.
package fields

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/spokelet/spokelet/pkg/work/ignore"
)

// Owner is one entry of managedFields.
type Owner struct {
	Manager string
	// Applied says that the entry is from a server-side apply to the object itself.
	Applied bool
	// Fields is the entry's fieldsV1, as JSON.
	Fields string
}

// Find returns the index of manager's apply entry, or -1.
func Find(owners []Owner, manager string) int {
	return slices.IndexFunc(owners, func(o Owner) bool { return o.Applied && o.Manager == manager })
}

// OwnerOfAnnotation returns the index of the first entry that owns an annotation, or -1.
func OwnerOfAnnotation(owners []Owner, key string) int {
	return slices.IndexFunc(owners, func(o Owner) bool { return strings.Contains(o.Fields, `"f:`+key+`"`) })
}

// Pointer returns the JSON Pointer to an entry of an object's managedFields.
func Pointer(index int) string { return "/metadata/managedFields/" + strconv.Itoa(index) }

// Loss is a declared field that its manager does not own.
type Loss struct {
	Path ignore.Path
	// Manager owns the field now. It is "" for a field that was removed,
	// because Kubernetes keeps no record of who removed one.
	Manager string
}

// Lost returns, in a stable order, the fields of manifest that manager does not own.
//
// managedFields shows a map that is owned as a whole just as it shows a
// schemaless one whose entries were all removed. live, the object itself,
// tells them apart; where it is nil and would matter, unsure is true.
func Lost(manifest map[string]any, owners []Owner, manager string, live map[string]any) (lost []Loss, unsure bool) {
	w := walk{hasLive: live != nil}
	var own set
	var rivals []rival
	for _, owner := range owners {
		var fields set
		if json.Unmarshal([]byte(owner.Fields), &fields) != nil {
			continue
		}
		if owner.Applied && owner.Manager == manager {
			own = fields
		} else {
			rivals = append(rivals, rival{owner.Manager, fields})
		}
	}
	w.object(nil, manifest, live, own, rivals)
	return w.lost, w.unsure
}

// set is a node of fieldsV1. One without children is a field owned whole.
type set map[string]set

type rival struct {
	manager string
	fields  set
}

type walk struct {
	hasLive bool
	lost    []Loss
	unsure  bool
}

func below(path ignore.Path, key string, index int) ignore.Path {
	return append(slices.Clip(path), ignore.Step{Key: key, Index: index})
}

// untracked fields have no owner.
var untracked = []string{".apiVersion", ".kind", ".metadata.name", ".metadata.namespace"}

func (w *walk) object(path ignore.Path, declared map[string]any, live any, own set, rivals []rival) {
	liveMap, _ := live.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		child := below(path, key, -1)
		if len(child) <= 2 && slices.Contains(untracked, child.String()) {
			continue
		}
		find := func(s set) (set, bool) { fields, ok := s["f:"+key]; return fields, ok }
		w.value(child, declared[key], liveMap[key], own, rivals, find)
	}
}

// value checks one field or list element, which find locates within its parent's sets.
func (w *walk) value(
	path ignore.Path, declared, live any, parent set, parentRivals []rival, find func(set) (set, bool),
) {
	own, owned := find(parent)
	var rivals []rival
	divided := len(own) > 0
	for _, r := range parentRivals {
		if fields, ok := find(r.fields); ok {
			rivals = append(rivals, rival{r.manager, fields})
			divided = divided || len(fields) > 0
		}
	}
	switch declared := declared.(type) {
	case nil:
		return
	case map[string]any:
		switch {
		case len(declared) == 0 && (owned || divided):
			return
		case len(declared) == 0: // such as a selector of everything
		case divided, !owned && len(rivals) == 0 && path[len(path)-1].Index < 0:
			// Descending further names the exact fields, and skips those that have no value.
			w.object(path, declared, live, own, rivals)
			return
		case owned:
			w.whole(path, declared, live)
		}
	case []any:
		if len(declared) == 0 && len(rivals) == 0 {
			return // an empty list of keyed elements has no owner
		}
		if divided {
			w.list(path, declared, live, own, rivals)
			return
		}
	}
	if !owned {
		loss := Loss{Path: path}
		if len(rivals) > 0 {
			loss.Manager = rivals[0].manager
		}
		w.lost = append(w.lost, loss)
	}
}

// whole checks a map that looks owned as a whole.
func (w *walk) whole(path ignore.Path, declared map[string]any, live any) {
	if !w.hasLive {
		w.unsure = true
		return
	}
	liveMap, _ := live.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		if _, ok := liveMap[key]; !ok && declared[key] != nil {
			w.lost = append(w.lost, Loss{Path: below(path, key, -1)})
		}
	}
}

func (w *walk) list(path ignore.Path, declared []any, live any, own set, rivals []rival) {
	liveList, _ := live.([]any)
	for i, element := range declared {
		var liveElement any
		if key, ok := elementKey(own, element); ok {
			if j := slices.IndexFunc(liveList, func(e any) bool { return fit(key, e) >= 0 }); j >= 0 {
				liveElement = liveList[j]
			}
		}
		find := func(s set) (set, bool) { key, ok := elementKey(s, element); return s[key], ok }
		w.value(below(path, "", i), element, liveElement, own, rivals, find)
	}
}

// elementKey finds a list element's entry in a set. Where the element leaves
// out a key field, such as a port's protocol, several may fit; then TCP, the
// default, goes first.
func elementKey(s set, element any) (key string, ok bool) {
	best := -1
	for candidate := range s {
		if score := fit(candidate, element); score > best ||
			score == best && score >= 0 && protocolRank(candidate) < protocolRank(key) {
			best, key = score, candidate
		}
	}
	return key, best >= 0
}

func protocolRank(key string) string {
	if strings.Contains(key, `"TCP"`) {
		return ""
	}
	return key
}

// fit counts the key fields that element matches, or is -1 if it contradicts one.
func fit(key string, element any) int {
	kind, text, _ := strings.Cut(key, ":")
	var want any
	if kind != "k" && kind != "v" || json.Unmarshal([]byte(text), &want) != nil {
		return -1
	}
	if kind == "v" {
		if reflect.DeepEqual(want, element) {
			return 0
		}
		return -1
	}
	keyFields, _ := want.(map[string]any)
	fields, _ := element.(map[string]any)
	matched := 0
	for name, value := range keyFields {
		if have, ok := fields[name]; ok {
			if !reflect.DeepEqual(have, value) {
				return -1
			}
			matched++
		}
	}
	return matched
}
