package delivery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// gate returns the test of whether the cluster may move on to a bundle's new input.
func (s *step) gate(wants []plan.Want) func(plan.Want, plan.Holding) *plan.Wait {
	var peers []peer
	return func(want plan.Want, holding plan.Holding) *plan.Wait {
		if len(want.DependsOn) > 0 {
			if peers == nil {
				s.awaitPeers(s.cluster.Name, s.owner.id) // before reading them, so that no change is missed
				peers = s.peers(wants)
			}
			if wait := dependencies(want.Bundle, peers); wait != nil {
				return wait
			}
		}
		switch {
		case want.MaxUnavailable == nil || len(holding) == 0:
			return nil
		case s.standing == offline:
			// Written now, it would apply on its return a commit that the rollout may have stopped at.
			return &plan.Wait{State: v1alpha1.StateWaiting, Reason: "it takes its turn once it is back"}
		case !holding.Ready() || s.owner.ledger.admit(s.cluster.Name, want.Bundle):
			return nil
		}
		return &plan.Wait{
			State: v1alpha1.StateWaiting, Reason: "it waits its turn under maxUnavailable " + want.MaxUnavailable.String(),
		}
	}
}

// peer is a bundle that the cluster has, or is to have, from a repository in the owner's namespace.
type peer struct {
	*bundle.Bundle
	ready bool
}

func (s *step) peers(own []plan.Want) (peers []peer) {
	works := s.works.In(s.cluster.Name)
	for _, o := range s.allOwners() {
		theirs := o.ledger.current()
		if o.id.Namespace != s.owner.id.Namespace || theirs.deleting || !theirs.targets.Select(s.facts) {
			continue
		}
		holdings, wants, known := plan.Survey(o.id, works), own, o == s.owner
		if !known && !theirs.paused {
			wants, known, _ = theirs.source.Wants(s.facts) // its own visit reports an error
		}
		if !known {
			for _, name := range slices.Sorted(maps.Keys(holdings)) {
				peers = append(peers, peer{&bundle.Bundle{Name: name}, holdings[name].Present().Ready()})
			}
			continue
		}
		for _, want := range wants {
			peers = append(peers, peer{want.Bundle, holdings[want.Name].Whole(want.Input).Ready()})
		}
	}
	slices.SortFunc(peers, func(a, b peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}

// dependencies returns nil if all that a bundle depends on is ready.
func dependencies(of *bundle.Bundle, peers []peer) *plan.Wait {
	if cycle := cycleFrom([]*bundle.Bundle{of}, peers, sets.New[*bundle.Bundle]()); cycle != nil {
		return &plan.Wait{
			State:  v1alpha1.StateFailed,
			Reason: "dependsOn has a cycle: " + strings.Join(cycle, " -> ") + "; remove one of its links",
		}
	}
	var wait *plan.Wait
	for _, dependency := range of.DependsOn {
		found := matching(of, dependency, peers)
		if len(found) == 0 {
			named := cmp.Or(dependency.Name, "the labels "+metav1.FormatLabelSelector(dependency.Selector))
			return &plan.Wait{
				State: v1alpha1.StateFailed, Reason: fmt.Sprintf("it depends on %s, and the cluster gets no such bundle", named),
			}
		}
		if i := slices.IndexFunc(found, func(p peer) bool { return !p.ready }); i >= 0 && wait == nil {
			wait = &plan.Wait{
				State: v1alpha1.StateWaiting, Reason: fmt.Sprintf("it depends on %s, which is not ready", found[i].Name),
			}
		}
	}
	return wait
}

// matching leaves a bundle out of its own selector.
func matching(of *bundle.Bundle, dependency bundle.Dependency, peers []peer) (found []peer) {
	selector, err := metav1.LabelSelectorAsSelector(dependency.Selector)
	if err != nil {
		return nil
	}
	for _, p := range peers {
		named := dependency.Name == p.Name || dependency.Name == "" && dependency.Selector != nil && p.Bundle != of
		if named && (dependency.Selector == nil || selector.Matches(labels.Set(p.Labels))) {
			found = append(found, p)
		}
	}
	return found
}

// cycleFrom returns the names along a way from the end of path back to its start, or nil.
func cycleFrom(path []*bundle.Bundle, peers []peer, seen sets.Set[*bundle.Bundle]) (names []string) {
	last := path[len(path)-1]
	for _, dependency := range last.DependsOn {
		for _, p := range matching(last, dependency, peers) {
			if p.Bundle == path[0] {
				for _, b := range path {
					names = append(names, b.Name)
				}
				return append(names, p.Name)
			}
			if !seen.Has(p.Bundle) {
				if names = cycleFrom(append(path, p.Bundle), peers, seen.Insert(p.Bundle)); names != nil {
					return names
				}
			}
		}
	}
	return nil
}

func (j *job) awaitPeers(cluster string, id plan.Owner) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.dependents[cluster] == nil {
		j.dependents[cluster] = sets.New[plan.Owner]()
	}
	j.dependents[cluster].Insert(id)
}

func (j *job) wakeDependents(cluster string) {
	j.mu.Lock()
	waiting := j.dependents[cluster]
	delete(j.dependents, cluster)
	j.mu.Unlock()
	for id := range waiting {
		j.visit(id, cluster)
	}
}

func (j *job) withDependents() (clusters []string) {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return slices.Collect(maps.Keys(j.dependents))
}
