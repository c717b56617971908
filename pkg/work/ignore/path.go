// Package ignore implements a ManifestWork's ignoreFields. Resolve turns
// JSONPaths, JSON Pointers and jq expressions into concrete paths; Remove and
// KeepLive then edit a manifest at those paths. The package keeps no state.
package ignore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spokelet/spokelet/pkg/work/rules/jsonpath"
)

// Path is a concrete location in a manifest.
type Path []Step

// Step is one level of a Path: struct{ Key string; Index int }, with Index -1
// for a map key.
type Step = jsonpath.Step

func key(name string) Step { return Step{Key: name, Index: -1} }

// HasPrefix reports whether p is q or lies inside it.
func (p Path) HasPrefix(q Path) bool {
	return len(p) >= len(q) && slices.Equal(p[:len(q)], q)
}

// String writes p as a JSONPath, such as .spec.containers[0].image.
func (p Path) String() string {
	var b strings.Builder
	for _, step := range p {
		if step.Index >= 0 {
			fmt.Fprintf(&b, "[%d]", step.Index)
			continue
		}
		b.WriteByte('.')
		for _, r := range step.Key {
			if strings.ContainsRune(".,[]{}$@* \t", r) {
				b.WriteByte('\\')
			}
			b.WriteRune(r)
		}
	}
	return cmp.Or(b.String(), ".")
}

// comparePaths puts a path directly before the paths inside it.
func comparePaths(p, q Path) int {
	return slices.CompareFunc(p, q, func(a, b Step) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Key, b.Key))
	})
}

// outermost returns, sorted, the paths that lie inside no other.
func outermost(paths []Path) []Path {
	var kept []Path
	for _, p := range slices.SortedFunc(slices.Values(paths), comparePaths) {
		if len(p) > 0 && (len(kept) == 0 || !p.HasPrefix(kept[len(kept)-1])) {
			kept = append(kept, p)
		}
	}
	return kept
}

// lookup returns the value at path below node.
func lookup(node any, path ...Step) (any, bool) {
	for _, step := range path {
		var found bool
		switch parent := node.(type) {
		case map[string]any:
			if step.Index < 0 {
				node, found = parent[step.Key]
			}
		case []any:
			if found = step.Index >= 0 && step.Index < len(parent); found {
				node = parent[step.Index]
			}
		}
		if !found {
			return nil, false
		}
	}
	return node, true
}

// split returns the path of p's parent, and the step from there.
func (p Path) split() (Path, Step) { return p[:len(p)-1], p[len(p)-1] }
