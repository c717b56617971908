package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	workobject "github.com/spokelet/spokelet/pkg/work/object"
)

// Surroundings are where else on the cluster an object may move.
type Surroundings struct {
	Neighbours []Neighbour
	// Works are all of the cluster's, read after Neighbours.
	Works []*worksummary.Work
}

// Neighbour is another owner that selects the cluster.
type Neighbour struct {
	Owner Owner
	Wants []Want
	// Content returns nil if an input's content is not at hand.
	Content func(input string) *bundle.Content
	// Until, as in "renders", says what the owner has yet to do before Wants is all that it wants.
	Until string
	// Silent says that it once had an answer, and has no whole one now. That prolongs a hold, and starts none.
	Silent bool
}

type surroundings struct {
	// works are those that are not the owner's.
	works Holding
	// coming are the neighbours' bundles that their works do not have yet.
	coming []coming
	// unknown says what must happen before coming is complete, and silent the same for objects that are held already.
	unknown, silent string
}

type coming struct {
	name    string
	objects []bundle.Object
	// holding has what the bundle was before.
	holding Holding
}

func (p *planner) lookAround() *surroundings {
	given := p.Around()
	s := &surroundings{
		works: Holding(given.Works).Present().
			only(func(work *worksummary.Work) bool { return OwnerOf(work.Labels) != p.Owner }),
	}
	for _, n := range given.Neighbours {
		holdings := Survey(n.Owner, s.works)
		for _, want := range n.Wants {
			if want.Err != "" || holdings[want.Name].Whole(want.Input) != nil {
				continue
			}
			if content := n.Content(want.Input); content != nil {
				s.coming = append(s.coming, coming{n.Owner.String(), content.Objects, holdings[want.Name]})
			} else {
				n.Until = cmp.Or(n.Until, "renders")
			}
		}
		if n.Silent {
			s.silent = cmp.Or(s.silent, n.Owner.String()+" renders")
		}
		if n.Until != "" {
			s.unknown = cmp.Or(s.unknown, n.Owner.String()+" "+n.Until)
		}
	}
	return s
}

// askAround enters in f the claims that others have on an object.
func (p *planner) askAround(from *draft, obj bundle.Object, f *fate) error {
	same := func(other bundle.Object) bool {
		return other.Name == obj.Name && (idOf(other) == idOf(obj) || bareID(other) == bareID(obj) && !from.placed(obj))
	}
	var telling Holding
	for _, c := range p.around().coming {
		if slices.ContainsFunc(c.objects, same) {
			f.claimedBy(c.name, obj, false, false)
			telling = append(telling, c.holding...)
		}
	}
	for _, work := range p.around().works {
		// An applied work needs no reading: if it has the object as its own, no agent deletes that.
		safe := (Holding{work}).Applied() && !workobject.Orphans(work.Spec.DeleteOption, identifier(obj))
		if work.DeletionTimestamp != nil || safe && !slices.Contains(telling, work) {
			continue
		}
		s, err := p.read(work)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(s.own, same); i >= 0 {
			f.claimedBy("the work "+work.Name, obj, workobject.Orphans(s.Spec.DeleteOption, identifier(s.own[i])),
				s.has(s.own[i]))
		}
	}
	return nil
}

// has reports whether the agent has applied an object of the work as it is now, whatever became of the others.
func (s *stored) has(obj bundle.Object) bool {
	return s.applied() || refused(s.Status.Conditions, s.Generation) &&
		slices.ContainsFunc([]id{idOf(obj), bareID(obj)}, func(object id) bool {
			return meta.IsStatusConditionTrue(s.reported[object].Conditions, workv1.ManifestApplied)
		})
}
