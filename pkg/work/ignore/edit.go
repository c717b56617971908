package ignore

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// Remove deletes paths from manifest, in place. Every path refers to manifest
// as it was before the call; one that does not exist is passed over.
func Remove(manifest map[string]any, paths []Path) {
	// Paths are removed from last to first, so that no deletion moves an element still to be visited.
	for _, path := range slices.Backward(outermost(paths)) {
		if _, found := lookup(manifest, path...); !found {
			continue
		}
		parentPath, last := path.split()
		switch parent, _ := lookup(manifest, parentPath...); parent := parent.(type) {
		case map[string]any:
			delete(parent, last.Key)
		case []any:
			replace(manifest, parentPath, slices.Delete(parent, last.Index, last.Index+1))
		}
	}
}

// KeepLive gives each of paths in manifest a copy of live's value, in place,
// or removes it where live has none. A path through a list element that live
// lacks keeps the manifest's value, so a new container arrives whole; a path
// that ends at such an element is removed.
//
// List elements are paired by their identifying keys, such as name, and by
// position only where those do not tell them apart.
func KeepLive(manifest, live map[string]any, paths []Path) {
	type edit struct {
		path  Path
		value any
	}
	var (
		edits  []edit
		absent []Path
	)
	// Everything is paired before anything changes, since an edit may change a key.
	p := pairing{manifest: manifest, live: live, ignored: outermost(paths)}
	for _, path := range p.ignored {
		if _, found := lookup(manifest, path...); !found {
			continue
		}
		value, unmatched := p.liveValue(path)
		if len(unmatched) == 0 {
			edits = append(edits, edit{path, runtime.DeepCopyJSONValue(value)})
		} else if through, _ := unmatched.split(); !slices.ContainsFunc(through, func(s Step) bool { return s.Index >= 0 }) {
			absent = append(absent, path)
		}
	}
	for _, e := range edits {
		replace(manifest, e.path, e.value)
	}
	Remove(manifest, absent)
}

// replace sets the value at path, which exists.
func replace(manifest map[string]any, path Path, value any) {
	parentPath, last := path.split()
	switch parent, _ := lookup(manifest, parentPath...); parent := parent.(type) {
	case map[string]any:
		parent[last.Key] = value
	case []any:
		parent[last.Index] = value
	}
}
