package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// claims say which of the wanted bundles have which objects.
type claims struct {
	byObject, byBareID map[id][]claim
	// unknown says what must happen before all the objects are known.
	unknown string
}

type claim struct {
	want Want
	obj  bundle.Object
	keep bool
}

func (p *planner) claimsOf() (*claims, error) {
	if p.claims != nil {
		return p.claims, nil
	}
	found := &claims{byObject: map[id][]claim{}, byBareID: map[id][]claim{}}
	for _, want := range p.Wants {
		var content *bundle.Content
		var err error
		if want.Err == "" {
			if content, err = p.content(want); err != nil {
				return nil, err
			}
		}
		if content == nil {
			found.unknown = want.Name + " renders"
			continue
		}
		for _, obj := range content.Objects {
			c := claim{want, obj, obj.Keep || content.KeepResources}
			found.byObject[idOf(obj)] = append(found.byObject[idOf(obj)], c)
			found.byBareID[bareID(obj)] = append(found.byBareID[bareID(obj)], c)
		}
	}
	p.claims = found
	return found, nil
}

// on returns the claims on an object that leaves a work.
func (c *claims) on(from *draft, obj bundle.Object) []claim {
	if exact := c.byObject[idOf(obj)]; len(exact) > 0 || from.placed(obj) {
		return exact
	}
	return slices.DeleteFunc(slices.Clone(c.byBareID[bareID(obj)]),
		func(other claim) bool { return other.want.Name == bundleOf(from.name) })
}

// placed reports whether the agent has found an object in a namespace. If not,
// another bundle's object of that name may be the same one.
func (d *draft) placed(obj bundle.Object) bool { return obj.Namespace != "" && d.old.found(idOf(obj)) }

// fate is that of an object that its work is no longer to have.
type fate struct {
	// keep says that an orphaning rule must outlive the manifest.
	keep bool
	// claimed says that some other bundle takes the object, and secured that the agent has applied it there.
	claimed, secured bool
	// hold says why it stays in its work for now, if it does.
	hold string
}

// claimedBy enters one that takes the object.
func (f *fate) claimedBy(taker string, obj bundle.Object, keeps, has bool) {
	// A stock agent gives a kept object no owner that would hold it against the old work.
	f.keep, f.claimed, f.secured = f.keep || keeps, true, f.secured || has
	f.hold = fmt.Sprintf("%s moves to %s, which is not applied yet", nameOf(obj), taker)
}

func (p *planner) leave(from *draft, obj bundle.Object) (f fate, err error) {
	all, err := p.claimsOf()
	if err != nil {
		return f, err
	}
	f.keep = obj.Keep || from.orphansAll || from.old.orphansAll()
	for _, c := range all.on(from, obj) {
		has, err := p.secures(c.want, c.obj)
		if err != nil {
			return f, err
		}
		f.claimedBy(c.want.Name, obj, c.keep, has)
	}
	unknown := all.unknown
	if !f.claimed && !f.keep {
		if err := p.askAround(from, obj, &f); err != nil {
			return f, err
		}
		unknown = cmp.Or(unknown, p.around().unknown)
		if unknown == "" && p.around().silent != "" && contains(from.old.held, obj) {
			unknown = p.around().silent
		}
	}
	switch {
	case !f.secured && f.claimed:
	case !f.secured && unknown != "":
		f.hold = fmt.Sprintf("%s stays until %s, in case it moves there", nameOf(obj), unknown)
	case f.keep && !from.old.spares(obj):
		f.hold = fmt.Sprintf("%s is to stay, and the agent has not applied that rule yet", nameOf(obj))
	default:
		f.hold = ""
	}
	return f, nil
}

// tooEarlyToKeep holds back a new orphaning rule while the agent has yet to take
// the object out of a work that it has moved from. A stock agent answers the rule
// by dropping this work's ownership, and would then delete the object for the other.
func (p *planner) tooEarlyToKeep(drafts []*draft) (wait *Wait, err error) {
	var kept []bundle.Object
	for _, d := range drafts {
		if d.old != nil {
			kept = append(kept, d.newlyKept(d.spec().DeleteOption)...)
		}
	}
	if len(kept) == 0 {
		return wait, nil
	}
	own := Holding(p.Works).only(func(work *worksummary.Work) bool { return OwnerOf(work.Labels) == p.Owner })
	for _, work := range slices.Concat(own, p.around().works) {
		if LeftBehind(work) || work.DeletionTimestamp == nil && (Holding{work}).Applied() {
			continue
		}
		other, err := p.read(work)
		if err != nil {
			return nil, err
		}
		for _, obj := range kept {
			_, had := other.reported[idOf(obj)]
			has := work.DeletionTimestamp == nil && (contains(other.own, obj) || contains(other.held, obj))
			if had && !has {
				return &Wait{
					v1alpha1.StateWaiting, fmt.Sprintf("%s is to be kept, and has not left the work %s yet", nameOf(obj), work.Name),
				}, nil
			}
		}
	}
	return wait, nil
}

func contains(objects []bundle.Object, obj bundle.Object) bool {
	return slices.ContainsFunc(objects, func(other bundle.Object) bool { return idOf(other) == idOf(obj) })
}

// secures reports whether a wanted bundle has the object in a work that is applied as it is now.
func (p *planner) secures(want Want, obj bundle.Object) (bool, error) {
	for _, work := range p.holdings[want.Name].Whole(want.Input) {
		s, err := p.read(work)
		if err != nil {
			return false, err
		}
		if s.applied() && contains(s.own, obj) {
			return true, nil
		}
	}
	return false, nil
}
