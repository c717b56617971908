// Package plan decides which works to write so that one cluster has what one
// owner wants for it. It keeps no state and makes no request.
//
// An object that is to leave a work is held there, under the strategy CreateOnly,
// for as long as letting go might delete it by mistake.
package plan

import (
	"maps"
	"slices"
	"sync"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Want is one bundle that a cluster is to have.
type Want struct {
	// Bundle has no Inputs or Errors, and may be shared among clusters.
	*bundle.Bundle
	Input string
	// Err, instead of Input, says why the bundle could not be rendered for the cluster.
	Err string
}

// Situation is all that a plan follows from.
type Situation struct {
	Owner   Owner
	Cluster string
	// ClusterUID tells the cluster from an earlier one of its name.
	ClusterUID string
	// Wants is complete: a bundle that it lacks is removed.
	Wants []Want
	// EmptyFiles lists files that are still there, and give nothing to a bundle that is gone.
	EmptyFiles []string
	// Keeps is the owner's keepResources.
	Keeps bool
	// Offline clusters lose no work that their agent has seen.
	Offline bool
	// Works are all of the cluster's, whoever owns them.
	Works []*worksummary.Work

	// Read returns the whole of one of Works, or fails if it has since changed.
	Read func(*worksummary.Work) (*workv1.ManifestWork, error)
	// Content returns nil if an input's content is not at hand.
	Content func(input string) *bundle.Content
	// MatchedGroups returns worksummary.Written.MatchedGroups for a bundle.
	MatchedGroups func(bundle string) []string
	// Gate says why the cluster may not move on to a bundle's input yet, or returns nil.
	Gate func(Want, Holding) *Wait
	// Around is asked at most once, and only if the plan depends on other owners.
	Around func() Surroundings
}

// Wait says why a bundle is not as it should be, even after the plan's writes.
type Wait struct {
	State  v1alpha1.RolloutState
	Reason string
}

// Write creates, replaces or deletes one work.
type Write struct {
	Bundle string
	// Work has no resource version if it is new. Its annotation has Written.
	Work    *workv1.ManifestWork
	Written worksummary.Written
	Delete  bool
}

// Plan is safe whichever of its writes succeed, and in any order.
type Plan struct {
	// First are best written before Then, or two works briefly enforce one object.
	First, Then []Write
	Waits       map[string]Wait
	// Grave says that the writes take objects off the cluster or undo an edit, which
	// may be that of a cluster's departure, so the Situation had better be true.
	Grave bool
}

type planner struct {
	Situation
	Plan
	holdings map[string]Holding
	stored   map[string]*stored
	contents map[string]*bundle.Content // by bundle
	scopes   map[string][]string        // by bundle: its kinds that are cluster-scoped after all
	claims   *claims
	around   func() *surroundings
}

// Make returns the next step. Once the agent has answered it, another may follow.
func Make(s Situation) (Plan, error) {
	p := &planner{
		Situation: s, Plan: Plan{Waits: map[string]Wait{}}, holdings: Survey(s.Owner, s.Works),
		stored: map[string]*stored{}, contents: map[string]*bundle.Content{}, scopes: map[string][]string{},
	}
	p.around = sync.OnceValue(p.lookAround)
	unwanted := maps.Clone(p.holdings)
	for _, want := range s.Wants {
		delete(unwanted, want.Name)
		if err := p.provide(want); err != nil {
			return Plan{}, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		if err := p.remove(name, unwanted[name].Present()); err != nil {
			return Plan{}, err
		}
	}
	return p.Plan, nil
}

func (p *planner) provide(want Want) error {
	holding := p.holdings[want.Name]
	if want.Err != "" {
		p.Waits[want.Name] = Wait{v1alpha1.StateFailed, want.Err}
		return nil
	}
	if p.settled(want, holding) {
		return nil
	}
	if !holding.Carries(want.Input) {
		if wait := p.Gate(want, holding); wait != nil {
			p.Waits[want.Name] = *wait
			return nil
		}
	}
	content, err := p.content(want)
	if err != nil {
		return err
	}
	if content == nil {
		p.Waits[want.Name] = Wait{v1alpha1.StateWaiting, "it is being rendered"}
		return nil
	}
	return p.revise(want.Name, want.Input, content, holding)
}

func (p *planner) settled(want Want, holding Holding) bool {
	whole, through := holding.Whole(want.Input), p.MatchedGroups(want.Name)
	return whole != nil && !slices.ContainsFunc(holding, func(work *worksummary.Work) bool {
		written := work.Written
		return work.DeletionTimestamp == nil &&
			(!slices.Contains(whole, work) || Refused(work) || written.Held > 0 || written.Cluster != p.ClusterUID ||
				written.OwnerKeeps != p.Keeps || !slices.Equal(written.MatchedGroups, through))
	})
}

func (p *planner) remove(name string, holding Holding) error {
	if p.Offline && slices.ContainsFunc(holding, seen) {
		p.Waits[name] = Wait{v1alpha1.StateRemoving, "its works go once the cluster is back"}
		return nil
	}
	nothing := &bundle.Content{Files: map[string]bool{}}
	for _, file := range p.EmptyFiles {
		nothing.Files[file] = false
	}
	return p.revise(name, "", nothing, holding)
}

// seen reports whether an agent has taken a work up.
func seen(work *worksummary.Work) bool {
	return len(work.Finalizers) > 0 || len(work.Status.Conditions) > 0 || undecodable.Of(work) != nil
}

// content prefers what the cluster's works already have: a second render may
// give other random values.
func (p *planner) content(want Want) (*bundle.Content, error) {
	if content, asked := p.contents[want.Name]; asked {
		return content, nil
	}
	var content *bundle.Content
	if whole := p.holdings[want.Name].Whole(want.Input); whole == nil {
		content = p.Content(want.Input)
	} else {
		content = &bundle.Content{KeepResources: whole[0].Written.ContentKeeps}
		for _, work := range whole {
			s, err := p.read(work)
			if err != nil {
				return nil, err
			}
			content.Objects = append(content.Objects, s.own...)
		}
	}
	content, err := p.rescope(want, content)
	p.contents[want.Name] = content
	return content, err
}
