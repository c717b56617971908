package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/work/fields"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

const (
	// raceTries is how often one run tries an object that others keep writing.
	raceTries = 4
	// unwatchedPeriod is how often objects are read where their watch fails.
	unwatchedPeriod = 10 * time.Second
	// neverStored is a resource version that no object has. An apply that
	// carries it creates an absent object, and conflicts with any that exists.
	neverStored = "1"
)

// settled reports, without a request, that nothing has changed for an item
// since it was last applied.
func (r *run) settled(it *item) bool {
	return it.failure == nil && it.drift == nil && it.live != nil && it.applied == it.digest &&
		it.watch.Current() && it.live.ResourceVersion == it.cachedVersion()
}

// apply brings one object to its manifest.
func (r *run) apply(ctx context.Context, it *item) (err error) {
	lock := it.id.String()
	r.locks.LockKey(lock)
	defer r.locks.UnlockKey(lock) //nolint:errcheck // never fails

	for try := range raceTries {
		// A lost race shows that the cache is behind, or that the object is not ours yet.
		if err = r.look(ctx, it, try > 0); err == nil {
			err = r.converge(ctx, it)
		}
		if !apierrors.IsConflict(err) || apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) && it.live != nil {
			break
		}
	}
	if diagnose.Unserved(err) {
		r.discovery.Forget(*it.api)
		return fmt.Errorf("kind %s of %s is no longer served by this cluster", it.Kind, it.GroupVersion())
	}
	var enforced *fields.Owner
	if err == nil && it.fieldsKnown && it.completed == nil && !it.readOnly.Load() && !it.is(workv1.UpdateStrategyTypeCreateOnly) {
		enforced = &fields.Owner{Manager: it.applyOptions().FieldManager, Applied: true, Fields: it.fields}
	}
	it.enforced.Store(enforced)
	it.interrupted.Store(interruption(err))
	it.finished.Store(it.completed != nil)
	return err
}

// look sets it.live, from the watch where that can be trusted.
func (r *run) look(ctx context.Context, it *item, direct bool) (err error) {
	if !direct {
		// A first delivery need not wait for the watch: creating tells whether the object exists.
		if !r.fresh || it.readOnly.Load() {
			direct = r.unwatched(ctx, it.watch)
		}
		it.live = it.watch.Get(it.id.namespace, it.id.name)
		if it.live == nil {
			r.completeFromLastSight(ctx, it)
		}
		// An object whose label was removed has left the watch, but still exists.
		_, held := r.ledger.get(r.key, it.id)
		direct = direct || it.live == nil && held && it.completed == nil
	}
	if direct && (!it.readOnly.Load() || r.executor == "") {
		it.live, err = r.get(ctx, *it.api, it.id)
	}
	return err
}

// unwatched reports whether a watch has failed, and then arranges for polling.
func (r *run) unwatched(ctx context.Context, w *watch) bool {
	if w.Wait(ctx) == nil {
		return false
	}
	w.Poke()
	r.after(unwatchedPeriod)
	return true
}

// get reads an object's summary, or nil if it is absent.
func (r *run) get(ctx context.Context, api kube.API, id objectID) (*observed, error) {
	obj, err := objects(r.client, api, id.namespace).Get(ctx, id.name)
	if apierrors.IsNotFound(err) && !diagnose.Unserved(err) {
		return nil, nil //nolint:nilnil // absence is an answer
	}
	return obj.summary(api), err
}

func (r *run) converge(ctx context.Context, it *item) error {
	if it.readOnly.Load() {
		it.applied = it.digest
		return nil
	}
	if it.live != nil {
		r.recover(it.id, it.api.Version, it.live)
	}
	if it.completed != nil {
		return nil
	}
	own, held := r.ledger.get(r.key, it.id)
	// delivered says that any difference is the cluster's doing, not a new manifest.
	delivered := it.applied == it.digest || it.applied == "" && held && r.reportedApplied(it)
	switch {
	case it.live == nil && (!delivered || r.mayRepair(it, deleted)):
		return r.create(ctx, it)
	case it.live == nil:
		return nil
	case it.live.terminating:
		return errors.New("the object is being deleted, and will be created again once it is gone")
	}

	if !held || own.uid != it.live.uid {
		own = r.entryFor(it.id, it.api.Version, it.live)
	}
	err := r.update(ctx, it, own, delivered)
	if own.uid == it.live.uid && it.live.marker(markerKey(r.name)).digest != "" {
		r.hold(it, own)
	}
	return err
}

// update writes an existing object, if it needs that.
func (r *run) update(ctx context.Context, it *item, own entry, delivered bool) error {
	mine := r.marker(it, own)
	marked := it.live.labelled && it.live.marker(mine.key).digest == it.digest
	createOnly := it.is(workv1.UpdateStrategyTypeCreateOnly)
	// That a stock agent's object lacks the work's marks and field manager is no drift.
	if first := r.fromStock && it.applied == ""; (!delivered || first) && !marked && !createOnly {
		return r.write(ctx, it, mine, delivered)
	}
	cause, err := r.findDrift(ctx, it)
	if err != nil {
		return err
	}
	if !marked && (createOnly || it.reportOnly()) {
		// Only the marks are written, without which the object is not watched.
		written, err := objects(r.client, *it.api, it.id.namespace).Patch(ctx, it.id.name, types.MergePatchType,
			manifest{"metadata": map[string]any{"resourceVersion": it.live.ResourceVersion}}.mark(mine))
		if err != nil {
			return err
		}
		r.sawWritten(it, written)
	} else if !marked && cause == nil {
		cause = unmarked
	}
	if r.mayRepair(it, cause) {
		return r.write(ctx, it, mine, true)
	}
	it.applied = it.digest
	return nil
}

// marker returns the work's marker for an object, with a seal unless the
// stored inventory is known to list it or it is adopted.
func (r *run) marker(it *item, own entry) marker {
	m := marker{key: markerKey(r.name), digest: it.digest, adopted: own.adopted && !own.copied}
	stored := r.inventories.Get("", r.key)
	if stored == nil || own.adopted {
		return m
	}
	listed := stored.Status.AppliedResources
	i, found := slices.BinarySearchFunc(listed, it.id, func(e workv1.AppliedManifestResourceMeta, id objectID) int {
		return objectID{e.Group, e.Resource, e.Namespace, e.Name}.compare(id)
	})
	if !found || listed[i].UID != string(own.uid) {
		m.seal = sealOf(stored, it.id)
	}
	return m
}

// hold enters the item's object in the ledger. e says where the object came from.
func (r *run) hold(it *item, e entry) {
	e.objectID, e.version, e.uid, e.disposable = it.id, it.api.Version, it.live.uid, it.disposable
	old, held := r.ledger.get(r.key, it.id)
	if old == e {
		return
	}
	r.ledger.put(r.key, e)
	if e.adopted && (!held || old.uid != e.uid) {
		r.log.Info("adopted an object that already existed", zap.String("work", r.name), zap.Stringer("object", it.id))
	}
}

func (r *run) create(ctx context.Context, it *item) error {
	m, err := r.declared(it)
	if err != nil {
		return err
	}
	mine := r.marker(it, entry{})
	m.mark(mine).metadata()["resourceVersion"] = neverStored
	err = r.send(ctx, it, m)
	if apierrors.IsInternalError(err) && it.id.group == "" && it.id.resource == "services" {
		err = r.createOldService(ctx, it, m, err)
	}
	if err != nil {
		r.noteDoubt(it, mine, err)
		return err
	}
	r.hold(it, entry{})
	return nil
}

// createOldService is for Kubernetes 1.22, which fails on neverStored where a
// Service is absent. A read must stand in for that condition.
func (r *run) createOldService(ctx context.Context, it *item, m manifest, failure error) error {
	if live, err := r.get(ctx, *it.api, it.id); err != nil || live != nil {
		return failure
	}
	delete(m.metadata(), "resourceVersion")
	return r.send(ctx, it, m)
}

// write applies the manifest to the object in it.live, and to no other.
func (r *run) write(ctx context.Context, it *item, mine marker, repair bool) error {
	m, err := r.declared(it)
	if err != nil {
		return err
	}
	if err := r.takeStockFields(ctx, it); err != nil {
		return err
	}
	if err := r.tidyOwners(ctx, it); err != nil {
		return err
	}
	if it.ignored != nil {
		live, version, err := r.fetch(ctx, it)
		if err != nil {
			return err
		}
		kept := it.ignored.present
		if r.carryStockHash(it, m, live, repair) {
			kept = slices.Concat(kept, it.ignored.changed)
		}
		// Leaving them out instead would make the server remove them.
		ignore.KeepLive(m, live.Object, kept)
		m.metadata()["resourceVersion"] = version
	}
	m.mark(append(r.sharedMarkers(it), mine)...).metadata()["uid"] = string(it.live.uid)
	err = r.send(ctx, it, m)
	r.noteDoubt(it, mine, err)
	switch {
	case !apierrors.IsInvalid(err):
		return err
	case it.live.ResourceVersion != it.cachedVersion() && it.live.labelled:
		// Perhaps another object has taken its name, so that the uid is refused.
		return it.lostRace(err)
	}
	if it.applyOptions().Force {
		if cleared, clearErr := r.clearWay(ctx, it, m, err); cleared || clearErr != nil {
			return clearErr
		}
	}
	if it.recreate {
		return r.replace(ctx, it, err)
	}
	return err
}

func (r *run) send(ctx context.Context, it *item, m manifest) error {
	started := time.Now()
	written, _, err := objects(r.client, *it.api, it.id.namespace).Apply(ctx, it.id.name, m, it.applyOptions())
	applyDuration.Observe(time.Since(started).Seconds())
	if err != nil {
		return err
	}
	r.sawWritten(it, written)
	it.applied, it.fields = it.digest, it.live.fieldsOf(it.applyOptions().FieldManager)
	r.wrote(it)
	return nil
}

func (r *run) sawWritten(it *item, written *observed) {
	it.live = it.watch.Store(written)
	r.announce(r.key, *it.api, it.live, false)
}

// replace deletes an object and creates it again, if refusal is only because
// it cannot be changed: the server would take the manifest as a new object.
func (r *run) replace(ctx context.Context, it *item, refusal error) error {
	m, err := r.declared(it)
	if err != nil {
		return err
	}
	resource := objects(r.client, *it.api, it.id.namespace)
	if r.offline() || isContainer(it.id) || len(r.otherHolders(it.live.uid)) > 0 || !apierrors.IsAlreadyExists(resource.DryRunCreate(ctx, m)) {
		return refusal
	}
	r.log.Info("re-creating an object to change an immutable field", zap.String("work", r.name), zap.Stringer("object", it.id))
	remaining, err := r.remove(ctx, it.watch, *it.api, it.live)
	if err != nil {
		return err
	}
	if it.applied = replacing; remaining {
		return errors.New("the object is being deleted, to be created again with its new immutable fields")
	}
	return r.create(ctx, it)
}

// replacing stands for the digest of an object that the agent itself deleted.
const replacing = "-"
