package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// maxBytes is lower in tests.
var maxBytes = v1alpha1.MaxWorkBytes

// draft is what one work is to become.
type draft struct {
	name string
	// old is nil for a new work.
	old        *stored
	orphansAll bool
	own, held  []bundle.Object
	// kept have left, or are held, and are to stay on the cluster.
	kept []bundle.Object
	// drops says that some object leaves now, and hold why another does not.
	drops bool
	hold  string
	// loses names an object that would be deleted, and that no bundle is known to take.
	loses string
	size  int
}

// place is where an object is now, as it was last written.
type place struct {
	in  *draft
	was bundle.Object
}

// revise plans the works of one bundle, which is to have content.
func (p *planner) revise(name, input string, content *bundle.Content, holding Holding) error {
	whole := holding.Whole(input)
	rest := holding.only(func(work *worksummary.Work) bool {
		return work.DeletionTimestamp == nil && !slices.Contains(whole, work)
	})
	var drafts []*draft
	for _, work := range slices.Concat(whole, rest) {
		old, err := p.read(work)
		if err != nil {
			return err
		}
		drafts = append(drafts, &draft{name: work.Name, old: old, orphansAll: p.Keeps || content.KeepResources})
	}
	homes, err := p.clear(drafts, content, p.scopes[name])
	if err != nil {
		return err
	}
	if wait := emptied(drafts, content); wait != nil {
		p.Waits[name] = *wait
		return nil
	}
	drafts, wait := p.fill(name, drafts, content, homes)
	if wait == nil {
		if wait, err = p.tooEarlyToKeep(drafts); err != nil {
			return err
		}
	}
	if wait != nil {
		p.Waits[name] = *wait
		return nil
	}
	written := worksummary.Written{
		Cluster: p.ClusterUID, Input: input, ContentKeeps: content.KeepResources, OwnerKeeps: p.Keeps,
		ClusterScoped: p.scopes[name], MatchedGroups: p.MatchedGroups(name),
	}
	if whole != nil {
		written.Parts, written.Layout, written.Files = len(whole), whole[0].Written.Layout, whole[0].Written.Files
	} else {
		written.Files = marksOf(content.Files)
		written.Parts, written.Layout = layoutOf(input, drafts)
	}
	for _, d := range drafts {
		if d.hold != "" {
			p.Waits[name] = Wait{v1alpha1.StateWaiting, d.hold}
		}
		if err := p.write(name, d, written); err != nil {
			return err
		}
	}
	return nil
}

// clear finds the one work in which each object of content is at home, and
// decides for all else that the works have.
func (p *planner) clear(drafts []*draft, content *bundle.Content, clusterScoped []string) (map[id]place, error) {
	wanted, namespaces := map[id]bool{}, map[id]string{}
	for _, obj := range content.Objects {
		wanted[idOf(obj)], namespaces[bareID(obj)] = true, obj.Namespace
	}
	homes := map[id]place{}
	settle := func(d *draft, objects []bundle.Object) error {
		for _, obj := range objects {
			if namespace, named := namespaces[bareID(obj)]; named && !wanted[idOf(obj)] &&
				(d.old.found(bareID(obj)) || slices.Contains(clusterScoped, kindOf(obj))) {
				obj.Namespace = namespace // it is cluster-scoped, so this is the same object
			}
			home, housed := homes[idOf(obj)]
			if home.in == d {
				continue // twice in one work, by someone's edit
			}
			if wanted[idOf(obj)] && !housed {
				homes[idOf(obj)] = place{d, obj}
				d.size += len(obj.Manifest)
				continue
			}
			f, err := p.leave(d, obj)
			if err != nil {
				return err
			}
			if f.keep {
				d.kept = append(d.kept, obj)
			} else if !f.claimed && d.loses == "" && contains(d.old.own, obj) {
				d.loses = nameOf(obj)
			}
			if f.hold == "" {
				d.drops = true
			} else {
				d.held, d.hold, d.size = append(d.held, obj), f.hold, d.size+len(obj.Manifest)
			}
		}
		return nil
	}
	for _, d := range drafts {
		if err := settle(d, d.old.own); err != nil {
			return nil, err
		}
	}
	for _, d := range drafts {
		if err := settle(d, d.old.held); err != nil {
			return nil, err
		}
	}
	return homes, nil
}

// fill gives each object a work. One moves only if it has outgrown its own,
// where its old manifest is held meanwhile, so no work ever passes the limit.
func (p *planner) fill(name string, drafts []*draft, content *bundle.Content, homes map[id]place) ([]*draft, *Wait) {
	for _, obj := range content.Objects {
		if size := len(obj.Manifest); size > maxBytes {
			return nil, &Wait{
				v1alpha1.StateFailed,
				fmt.Sprintf("%s takes %d bytes, and a work holds at most %d: make it smaller", nameOf(obj), size, maxBytes),
			}
		}
		if home, housed := homes[idOf(obj)]; housed {
			home.in.size += min(0, len(obj.Manifest)-len(home.was.Manifest))
		}
	}
	given := make([]*draft, len(content.Objects))
	for i, obj := range content.Objects {
		home, housed := homes[idOf(obj)]
		if !housed {
			continue
		}
		d := home.in
		if growth := max(0, len(obj.Manifest)-len(home.was.Manifest)); growth == 0 || d.size+growth <= maxBytes {
			given[i], d.size = d, d.size+growth
			continue
		}
		d.held, d.hold = append(d.held, home.was), nameOf(obj)+" moves to another work, which is not applied yet"
		if obj.Keep || home.was.Keep {
			d.kept = append(d.kept, home.was)
		}
	}
	for i, obj := range content.Objects {
		if given[i] == nil {
			room := slices.IndexFunc(drafts, func(d *draft) bool {
				return d.size+len(obj.Manifest) <= maxBytes && !contains(d.held, obj)
			})
			if room < 0 {
				next, wait := p.newWork(name, drafts)
				if wait != nil {
					return nil, wait
				}
				room, drafts = len(drafts), append(drafts, &draft{name: next, orphansAll: p.Keeps || content.KeepResources})
			}
			given[i] = drafts[room]
			given[i].size += len(obj.Manifest)
		}
		given[i].own = append(given[i].own, obj)
	}
	return drafts, nil
}

// newWork names a bundle's next work.
func (p *planner) newWork(bundle string, drafts []*draft) (string, *Wait) {
	for part := 1; ; part++ {
		name := p.Owner.workName(bundle, part)
		if slices.ContainsFunc(drafts, func(d *draft) bool { return d.name == name }) {
			continue
		}
		switch i := slices.IndexFunc(p.Works, func(work *worksummary.Work) bool { return work.Name == name }); {
		case i < 0:
			return name, nil
		case p.Works[i].DeletionTimestamp != nil:
			return "", &Wait{v1alpha1.StateWaiting, "the work " + name + " is still being deleted"}
		case Vacating(p.Works[i]):
			continue // it may be waiting for this very bundle
		case OwnerOf(p.Works[i].Labels) != Owner{}:
			return "", &Wait{
				v1alpha1.StateFailed,
				fmt.Sprintf("the work %s belongs to %s: rename one of the two", name, OwnerOf(p.Works[i].Labels)),
			}
		}
		return "", &Wait{
			v1alpha1.StateFailed,
			"the cluster has a work " + name + " that someone else wrote: delete it, or choose another name",
		}
	}
}

func layoutOf(input string, drafts []*draft) (parts int, layout string) {
	hash := sha256.New()
	fmt.Fprintln(hash, input)
	for _, d := range drafts {
		if len(d.own) > 0 {
			parts++
			fmt.Fprintln(hash, d.name)
		}
		for _, obj := range d.own {
			hash.Write(obj.Manifest)
		}
	}
	return parts, fmt.Sprintf("%x", hash.Sum(nil)[:8])
}
