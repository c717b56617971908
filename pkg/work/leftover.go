package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// namesInCondition bounds the objects that a condition's message names.
const namesInCondition = 10

// leaveBehind moves objects to an abandoned inventory of their own, where no
// edit or deletion of the work can reach them. They stay there until the work
// declares them again, or `spokectl prune` removes them.
func (r *run) leaveBehind(ctx context.Context, entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	stored := r.inventories.Get("", r.key)
	if stored == nil {
		return errInventoryGone
	}
	// The name is the same if this is tried again, and new for each later move.
	key := hash(string(stored.UID), stored.ResourceVersion) + "-" + r.name
	left := &run{Agent: r.Agent, state: r.stateOf(key), key: key, name: r.name, client: r.client}
	left.running.Lock()
	defer left.running.Unlock()
	defer r.loop.Add(key)

	r.ledger.open(key, markerKey(r.name), nil)
	for _, e := range entries {
		r.ledger.put(key, e)
	}
	if r.inventories.Get("", key) == nil {
		last := v1alpha1.RecordOf(stored)
		record := v1alpha1.Record{LeftOver: true, Executor: last.Executor, DeleteOption: last.DeleteOption}
		if err := left.createInventory(ctx, stored.Spec.HubHash, stored.Labels, record); err != nil {
			return err
		}
	}
	if err := left.save(ctx, new(metav1.Now().Rfc3339Copy())); err != nil {
		return err
	}
	message := leftOverMessage(entries)
	r.log.Warn(message, zap.String("work", r.name))
	r.events.onInventory(r.inventories.Get("", key), v1alpha1.ConditionLeftOver, message)

	for _, e := range entries {
		r.ledger.drop(r.key, e.objectID)
	}
	// Only the list is written. The record must go on showing a restore until the hub is level with it.
	_, err := r.saveList(ctx, stored, r.listable(stored), nil)
	return err
}

// leaveCopiesBehind leaves behind those of entries that are copies, and that
// the work would otherwise release without a trace. It returns the others.
func (r *run) leaveCopiesBehind(ctx context.Context, entries []entry) (others []entry, err error) {
	var copies []entry
	for _, e := range entries {
		if e.copied && !e.disposable && !v1alpha1.Orphans(r.work.Spec.DeleteOption, e.identifier()) &&
			len(r.otherHolders(e.uid)) == 0 && (r.byID[e.objectID] == nil || !r.byID[e.objectID].readOnly.Load()) {
			copies = append(copies, e)
		} else {
			others = append(others, e)
		}
	}
	return others, r.leaveBehind(ctx, copies)
}

// findCopies enters in the ledger the objects that a restore of the cluster
// brought back under new UIDs. Such a restore either keeps the inventory's list,
// whose UIDs are then all wrong, or leaves the list empty.
func (r *run) findCopies(stored *workv1.AppliedManifestWork, watches []*watch) {
	for _, w := range watches {
		var candidates []*observed
		if len(stored.Status.AppliedResources) == 0 {
			candidates = w.List()
		}
		for _, e := range stored.Status.AppliedResources {
			if obj := w.Get(e.Namespace, e.Name); obj != nil && e.Group == w.api.Group && e.Resource == w.api.Resource {
				candidates = append(candidates, obj)
			}
		}
		for _, obj := range candidates {
			if obj.marker(markerKey(r.name)).key != "" && len(r.ledger.holders(obj.uid)) == 0 {
				r.ledger.put(r.key, r.entryFor(objectID{w.api.Group, w.api.Resource, obj.Namespace, obj.Name}, w.api.Version, obj))
			}
		}
	}
}

// entryFor returns the entry for an existing object that the work takes up.
// Whether a work created the object passes from work to work.
func (r *run) entryFor(id objectID, version string, obj *observed) entry {
	holders := r.ledger.holders(obj.uid)
	e := entry{objectID: id, version: version, uid: obj.uid}
	e.adopted = !slices.ContainsFunc(holders, func(h holder) bool { return h.own && !h.adopted })
	if len(holders) == 0 {
		e.copied = slices.ContainsFunc(obj.markers, func(m marker) bool { return !m.adopted })
	} else {
		e.copied = e.adopted && slices.ContainsFunc(holders, func(h holder) bool { return h.own && h.copied })
	}
	return e
}

// forgetDeleted drops from the ledger the left-over objects that someone has deleted by hand.
func (r *run) forgetDeleted(ctx context.Context) error {
	var errs []error
	for _, e := range r.ledger.list(r.key) {
		api, err := r.discovery.Resource(ctx, e.group, e.version, e.resource)
		if errors.Is(err, kube.ErrUnserved) {
			continue // `spokectl prune` finds out what became of it
		}
		var live *observed
		if err == nil {
			w := r.watching(ctx, watchKey{api: api})
			_ = w.Wait(ctx) // without the watch, the read below answers
			if live = w.Get(e.namespace, e.name); live == nil {
				live, err = r.get(ctx, api, e.objectID)
			}
		}
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("look for %s: %w", e.objectID, err))
		case live == nil:
			r.ledger.drop(r.key, e.objectID)
		case live.uid != e.uid:
			if r.ledger.drop(r.key, e.objectID); live.marker(markerKey(r.name)).key != "" && len(r.ledger.holders(live.uid)) == 0 {
				r.ledger.put(r.key, r.entryFor(e.objectID, e.version, live))
			}
		}
	}
	return errors.Join(errs...)
}

// ownershipConditions name the objects that a restore took out of the work,
// and those that the work declares but cannot prove it created.
func (r *run) ownershipConditions() (conditions []metav1.Condition) {
	var leftOver []entry
	seen := map[types.UID]bool{}
	for _, other := range r.predecessors() {
		for _, e := range r.ledger.list(other) {
			if _, held := r.ledger.get(r.key, e.objectID); !held && r.byID[e.objectID] == nil && !seen[e.uid] {
				leftOver, seen[e.uid] = append(leftOver, e), true
			}
		}
	}
	if len(leftOver) > 0 {
		slices.SortFunc(leftOver, func(a, b entry) int { return a.compare(b.objectID) })
		conditions = append(conditions, condition(v1alpha1.ConditionLeftOver, isTrue, "ObjectsLeftOver", leftOverMessage(leftOver)))
	}
	if copies := slices.DeleteFunc(r.ledger.list(r.key), func(e entry) bool { return !e.copied }); len(copies) > 0 {
		conditions = append(conditions, condition(v1alpha1.ConditionOwnershipUnknown, isTrue, "ObjectsCopied",
			"These objects are copies with new UIDs, as after a restore of the cluster, so nothing proves that the work created them. "+
				"Once the work drops them, they stay until `spokectl prune` removes them: "+nameEntries(copies)))
	}
	return conditions
}

func leftOverMessage(entries []entry) string {
	return "These objects are no longer in the work, but a restore or a forced deletion makes it unsafe to delete them. " +
		"Declare them again, or run `spokectl prune` on the cluster: " + nameEntries(entries)
}

func nameEntries(entries []entry) string {
	var names []string
	for _, e := range entries[:min(len(entries), namesInCondition)] {
		names = append(names, e.objectID.String())
	}
	if more := len(entries) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
