package work

import (
	"maps"
	"slices"
	"time"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
)

func (a *Agent) workChanged(change kube.Change[*workv1.ManifestWork]) {
	work := change.New
	if change.Deleted {
		if change.Old != change.New { // seen to go, not found missing from a list
			a.noteOvertaken(work)
		}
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

// noteOvertaken notices a deletion that overtook the finalizer. An API server
// that has found no finalizer goes on to delete, even if one is added meanwhile.
// That is an ordinary deletion, and must not leave the new objects abandoned.
func (a *Agent) noteOvertaken(work *workv1.ManifestWork) {
	if work.DeletionTimestamp != nil || !slices.Contains(work.Finalizers, workv1.ManifestWorkFinalizer) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.states[a.inventoryName(work.Name)]; s != nil && time.Since(s.since) < hubTimeout {
		s.overtaken.Store(true)
	}
}

// worksListed follows each list from the hub, after which a work's absence means something.
func (a *Agent) worksListed() {
	a.desires.setListed(func(work string) bool { return a.works.Get(a.opts.ClusterName, work) != nil })
	for _, key := range a.ledger.own() {
		a.loop.Add(key)
	}
	for _, inventory := range a.inventories.List() {
		if LeftByStock(inventory, a.hubHash) {
			a.loop.Add(inventory.Name)
		}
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
		if LeftByStock(inventory, a.hubHash) {
			a.loop.Add(inventory.Name)
		}
		return
	}
	if change.Relisted {
		// Only the agent writes its inventories, so one that changed unseen may have been restored.
		a.outdated.Notify()
	}
	if !change.Deleted && change.Old == nil {
		a.ledger.open(inventory.Name, markerKey(inventory.Spec.ManifestWorkName), entriesOf(inventory))
	}
	a.loop.Add(inventory.Name)
}

func (a *Agent) objectChanged(api kube.API, change kube.Change[*observed]) {
	obj, deleted := change.New, change.Deleted
	if change.Old != nil && kube.Newer(change.Old.ResourceVersion, obj.ResourceVersion) {
		a.outdated.Notify()
	}
	if !deleted {
		a.recover(objectID{api.Group, api.Resource, obj.Namespace, obj.Name}, api.Version, obj)
	}
	a.announce("", api, obj, deleted)
}

// announce wakes every work but one that declares or holds an object. A work
// announces its own writes, because their echo from the watch is no news to the cache.
func (a *Agent) announce(except string, api kube.API, obj *observed, deleted bool) {
	id := objectID{api.Group, api.Resource, obj.Namespace, obj.Name}
	for _, c := range a.desires.claimsOn(api, id) {
		if c.of.key != except {
			a.loop.Add(c.of.key)
		}
	}
	for _, holder := range a.ledger.holders(obj.uid) {
		if holder.own && holder.inventory != except {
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
