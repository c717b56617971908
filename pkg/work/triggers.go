package work

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
)

// trimWork drops, above all, kubectl's second copy of the whole work.
func trimWork(work *workv1.ManifestWork) *workv1.ManifestWork {
	work.ManagedFields = nil
	delete(work.Annotations, corev1.LastAppliedConfigAnnotation)
	return work
}

func (a *Agent) workChanged(change kube.Change[*workv1.ManifestWork]) {
	work := change.New
	if change.Deleted {
		work = nil
	}
	a.desires.stage(a.inventoryName(change.New.Name), work)
	// All changes of one list count at once: an object may have moved between two works.
	if !change.More {
		for _, key := range a.desires.commit() {
			a.loop.Add(key)
			a.saved.Touch(key)
		}
	}
}

// worksListed follows each list from the hub, after which a work's absence means something.
func (a *Agent) worksListed() {
	a.desires.setListed()
	for _, key := range a.ledger.own() {
		a.loop.Add(key)
	}
	a.reporter.resume()
}

func (a *Agent) inventoryChanged(change kube.Change[*workv1.AppliedManifestWork]) {
	inventory := change.New
	if inventory.Spec.AgentID != a.opts.AgentID {
		// Another agent's, unless a work of ours comes to claim it: all that matters is what it holds.
		if change.Deleted {
			inventory = &workv1.AppliedManifestWork{ObjectMeta: inventory.ObjectMeta}
		}
		a.ledger.noteForeign(inventory.Name, entriesOf(inventory))
		return
	}
	if !change.Deleted && change.Old == nil {
		a.ledger.open(inventory.Name, markerKey(inventory.Spec.ManifestWorkName), entriesOf(inventory))
	}
	a.loop.Add(inventory.Name)
}

// objectChanged wakes every work that declares or holds the object.
func (a *Agent) objectChanged(api kube.API, obj *observed, deleted bool) {
	id := objectID{api.Group, api.Resource, obj.Namespace, obj.Name}
	if !deleted {
		a.recover(id, api.Version, obj)
	}
	for _, c := range a.desires.claimsOn(api, id) {
		a.loop.Add(c.of.key)
	}
	for _, holder := range a.ledger.holders(obj.uid) {
		if holder.own {
			a.loop.Add(holder.inventory)
		}
	}
	if !deleted && isContainer(id) {
		a.arrivals.Add(1)
		a.mu.Lock()
		waiting := slices.Collect(maps.Keys(a.waiting))
		a.mu.Unlock()
		for _, key := range waiting {
			a.loop.AddAfter(key, arrivalDelay)
		}
	}
}
