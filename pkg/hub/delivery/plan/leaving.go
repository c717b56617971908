package plan

import (
	"fmt"
	"slices"

	"github.com/spokelet/spokelet/pkg/bundle"
)

// claims say which of the wanted bundles have which objects.
type claims struct {
	byObject map[id][]claim
	// unknown names a bundle whose objects are not known.
	unknown string
}

type claim struct {
	want Want
	keep bool
}

func (p *planner) claimsOf() (*claims, error) {
	if p.claims != nil {
		return p.claims, nil
	}
	found := &claims{byObject: map[id][]claim{}}
	for _, want := range p.Wants {
		var content *bundle.Content
		var err error
		if want.Err == "" {
			if content, err = p.content(want); err != nil {
				return nil, err
			}
		}
		if content == nil {
			found.unknown = want.Name
			continue
		}
		for _, obj := range content.Objects {
			found.byObject[idOf(obj)] = append(found.byObject[idOf(obj)], claim{want, obj.Keep || content.KeepResources})
		}
	}
	p.claims = found
	return found, nil
}

// leave decides for an object that its work is no longer to have. It returns
// whether an orphaning rule must outlive the manifest, and why the object is held, if it is.
func (p *planner) leave(from *draft, obj bundle.Object) (keep bool, hold string, err error) {
	all, err := p.claimsOf()
	if err != nil {
		return false, "", err
	}
	keep = obj.Keep || from.orphansAll || from.old.orphansAll()
	secured := false
	for _, c := range all.byObject[idOf(obj)] {
		// A stock agent gives a kept object no owner that would hold it against the old work.
		keep = keep || c.keep
		hold = fmt.Sprintf("%s moves to %s, which is not applied yet", nameOf(obj), c.want.Name)
		has, err := p.secures(c.want, obj)
		if err != nil {
			return false, "", err
		}
		secured = secured || has
	}
	switch {
	case !secured && hold != "":
	case !secured && all.unknown != "":
		hold = fmt.Sprintf("%s stays until %s renders, in case it moves there", nameOf(obj), all.unknown)
	case keep && !from.old.spares(obj):
		hold = fmt.Sprintf("%s is to stay, and the agent has not applied that rule yet", nameOf(obj))
	default:
		hold = ""
	}
	return keep, hold, nil
}

// secures reports whether a wanted bundle has the object in a work that is applied as it is now.
func (p *planner) secures(want Want, obj bundle.Object) (bool, error) {
	for _, work := range p.holdings[want.Name].Whole(want.Input) {
		s, err := p.read(work)
		if err != nil {
			return false, err
		}
		if s.applied() && slices.ContainsFunc(s.own, func(own bundle.Object) bool { return idOf(own) == idOf(obj) }) {
			return true, nil
		}
	}
	return false, nil
}
