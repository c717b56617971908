package render

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/spokelet/spokelet/internal/delivery/render/slip"
)

var builtInKinds = sync.OnceValue(func() []schema.GroupKind {
	var kinds []schema.GroupKind
	for kind := range scheme.Scheme.AllKnownTypes() {
		kinds = append(kinds, kind.GroupKind())
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(kinds)
})

// checkSpelling refuses a built-in kind with a slip in its name or group. It would be
// another object, which no cluster takes, and the one that was meant would be removed.
func (p *pile) checkSpelling() error {
	defined, checked := definitionsIn(p.Objects), map[schema.GroupKind]bool{}
	for i, obj := range p.Objects {
		kind := kindOf(obj)
		if checked[kind] || defined[kind] != nil {
			continue
		}
		if checked[kind] = true; slices.Contains(builtInKinds(), kind) {
			continue
		}
		for _, meant := range builtInKinds() {
			if meant.Group == kind.Group && slip.Near(meant.Kind, kind.Kind) {
				return fmt.Errorf("%s: kind %s looks like a misspelling of %s: correct it", p.Places[i], kind.Kind, meant.Kind)
			}
			// The group of a custom kind has a dot.
			if meant.Kind == kind.Kind && (!strings.Contains(kind.Group, ".") || slip.Near(meant.Group, kind.Group)) {
				return fmt.Errorf("%s: apiVersion %s has no kind %s: correct it", p.Places[i], obj.GetAPIVersion(), kind.Kind)
			}
		}
	}
	return nil
}
