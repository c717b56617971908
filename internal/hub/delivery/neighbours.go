package delivery

import (
	"cmp"
	"slices"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/hub/delivery/repos"
)

// progress changes whenever an owner's neighbours may have less to wait for.
type progress struct {
	order           *order
	fetched, reason string
	busy            bool
}

// around goes by the declared owners, since one that the hub has not taken up yet may want an object too.
func (s *step) around() (found plan.Surroundings) {
	s.awaitPeers(s.cluster.Name, s.owner.id) // before reading them, so that no change is missed
	var ids []plan.Owner
	for _, d := range s.deliveries.List() {
		ids = append(ids, plan.Owner{Name: d.Name})
	}
	for _, repo := range s.gitRepos.List() {
		ids = append(ids, plan.Owner{Namespace: repo.Namespace, Name: repo.Name})
	}
	slices.SortFunc(ids, func(a, b plan.Owner) int { return cmp.Compare(ownerKey(a), ownerKey(b)) })
	for _, id := range ids {
		d := s.declared(id)
		if id == s.owner.id || d == nil || d.GetDeletionTimestamp() != nil {
			continue
		}
		var theirs *order
		if o := s.job.owner(id); o != nil && o.uid == d.GetUID() {
			theirs = o.ledger.current()
		}
		if theirs == nil || theirs.generation != d.GetGeneration() {
			if group.NewTargets(d.targets).Select(s.facts) {
				found.Neighbours = append(found.Neighbours, plan.Neighbour{Owner: id, Until: "is read"})
			}
		} else if theirs.targets.Select(s.facts) {
			found.Neighbours = append(found.Neighbours, s.neighbour(id, d, theirs))
		}
	}
	found.Works = s.works.In(s.cluster.Name)
	return found
}

// neighbour is waited for while it is at work. One that has failed or is paused is
// waited for only if the commit that takes an object from this owner is also its own.
func (s *step) neighbour(id plan.Owner, d *declared, theirs *order) plan.Neighbour {
	n := plan.Neighbour{
		Owner: id, Content: func(input string) *bundle.Content { return theirs.source.Content(s.facts, input) },
	}
	var sibling, behind bool
	ours, isRepo := s.source.(*repos.Follower)
	if other, alsoRepo := theirs.source.(*repos.Follower); isRepo && alsoRepo && s.targeted {
		sibling, behind = ours.Compare(other)
	}
	report := theirs.source.Report() // first, or it might be done just after it gave no answer
	wants, known, err := theirs.source.Wants(s.facts)
	failed := err != nil || slices.ContainsFunc(wants, func(want plan.Want) bool { return want.Err != "" })
	switch {
	case behind:
		n.Until = "has rendered this commit"
	case theirs.paused:
		if sibling && (failed || !known) {
			n.Until = "is resumed"
		}
	case sibling && failed, report.Busy && (s.targeted || !known), !known && err == nil && report.Rendered != "":
		n.Until = "renders"
	}
	if known {
		n.Wants = wants
	}
	// It may have claimed an object before a restart of the hub, or before a bad commit.
	n.Silent = (failed || !known) && d.status.Commit != ""
	return n
}

// concerns reports whether a cluster's other owners must hear of a change since last.
func concerns(last, now progress, cluster *clusterv1.ManagedCluster) bool {
	if cluster == nil || last.order == nil || last.order.generation != now.order.generation ||
		last.order.groups != now.order.groups {
		return true
	}
	return now.order.targets.Select(now.order.groups.Facts(cluster))
}
