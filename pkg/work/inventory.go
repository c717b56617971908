package work

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

var errInventoryGone = errors.New("the work's AppliedManifestWork was deleted just now")

func entriesOf(inventory *workv1.AppliedManifestWork) []entry {
	record := v1alpha1.RecordOf(inventory)
	adopted, copies, disposable := sets.New(record.Adopted...), sets.New(record.Copies...), sets.New(record.Disposable...)
	entries := make([]entry, len(inventory.Status.AppliedResources))
	for i, listed := range inventory.Status.AppliedResources {
		uid := types.UID(listed.UID)
		entries[i] = entry{
			objectID: objectID{listed.Group, listed.Resource, listed.Namespace, listed.Name},
			version:  listed.Version, uid: uid, adopted: adopted.Has(uid), copied: copies.Has(uid), disposable: disposable.Has(uid),
		}
	}
	return entries
}

// prepareInventory leaves a stored inventory that records the work's revision.
func (r *run) prepareInventory(ctx context.Context) error {
	stored := r.inventories.Get("", r.key)
	if stored != nil {
		if err := r.recoverAll(ctx, stored); err != nil {
			return err
		}
		if err := r.handleRestore(ctx); err != nil {
			return err
		}
		if err := r.noteAddition(ctx, stored); err != nil {
			return err
		}
	}
	if stored != nil && stored.DeletionTimestamp != nil {
		// Someone deleted the inventory of a live work. Its objects stay, under a new one.
		if err := r.removeInventory(ctx); err != nil {
			return err
		}
		stored = nil
	}
	if stored == nil {
		if err := r.createInventory(ctx, r.hubHash, r.work.Labels, v1alpha1.Record{}); err != nil {
			return err
		}
	}
	return r.save(ctx, nil)
}

// recoverAll watches each kind that the work may have created an object of,
// which enters in the ledger those that a crash left unrecorded. It must come
// before any write to the inventory, since that voids their seals.
func (r *run) recoverAll(ctx context.Context, stored *workv1.AppliedManifestWork) error {
	if r.recovered {
		return r.settleDoubts(ctx)
	}
	r.ledger.open(r.key, markerKey(r.name), entriesOf(stored))
	var watches []*watch
	var errs []error
	for _, name := range v1alpha1.RecordOf(stored).Kinds {
		kind := schema.ParseGroupKind(name)
		if i := slices.IndexFunc(r.items, func(it *item) bool { return it.watch != nil && !it.readOnly.Load() && it.GroupKind() == kind }); i >= 0 {
			watches = append(watches, r.items[i].watch)
		} else if api, err := r.discovery.Kind(ctx, kind.Group, "", kind.Kind); err == nil {
			watches = append(watches, r.watching(ctx, watchKey{api: api}))
		} else if !errors.Is(err, kube.ErrUnserved) {
			errs = append(errs, err)
		}
	}
	for _, w := range watches {
		if err := w.Wait(ctx); err == nil {
			<-w.Synced() // what the list found is entered a moment after it has succeeded
		} else if !unsearchable(err) {
			w.Poke()
			errs = append(errs, err)
		}
	}
	if err := r.searched(ctx, errors.Join(errs...)); err != nil {
		return err
	}
	if err := r.annex(ctx, stored); err != nil {
		return err
	}
	r.findCopies(stored, watches)
	r.recovered = true
	return nil
}

func (r *run) createInventory(ctx context.Context, hubHash string, labels map[string]string, last v1alpha1.Record) error {
	r.ledger.open(r.key, markerKey(r.name), nil)
	entries := r.ledger.list(r.key)
	inventory := &workv1.AppliedManifestWork{
		ObjectMeta: metav1.ObjectMeta{
			Name: r.key, Labels: labels, Finalizers: []string{workv1.AppliedManifestWorkFinalizer},
			Annotations: map[string]string{v1alpha1.AnnotationRecord: r.record(last, entries)},
		},
		Spec: workv1.AppliedManifestWorkSpec{HubHash: hubHash, AgentID: r.opts.AgentID, ManifestWorkName: r.name},
	}
	created, err := kube.AppliedManifestWorks.On(r.local).Create(ctx, inventory)
	if err != nil {
		return fmt.Errorf("create AppliedManifestWork: %w", err)
	}
	r.inventories.Store(created)
	r.recovered, r.fresh, r.created = true, len(entries) == 0, len(entries) == 0
	return nil
}

// record returns the Record to store: of the work as it is now or, if that
// has vanished, as it last was.
func (r *run) record(record v1alpha1.Record, entries []entry) string {
	if r.work != nil {
		kinds := sets.New[string]()
		for _, it := range r.items {
			if it.Kind != "" {
				kinds.Insert(it.GroupKind().String())
			}
		}
		record = v1alpha1.Record{
			WorkUID: r.work.UID, Generation: r.work.Generation, Kinds: sets.List(kinds),
			Executor: r.executor, DeleteOption: r.work.Spec.DeleteOption,
			LastAddition: record.LastAddition, Restored: record.Restored && r.offline(),
		}
		if !r.offline() {
			record.LastAddition.Time = lastAddition(r.work)
		}
	}
	record.Adopted, record.Copies, record.Disposable = nil, nil, nil
	for _, e := range entries {
		if e.adopted {
			record.Adopted = append(record.Adopted, e.uid)
		}
		if e.copied {
			record.Copies = append(record.Copies, e.uid)
		}
		if e.disposable {
			record.Disposable = append(record.Disposable, e.uid)
		}
	}
	text, _ := json.Marshal(record) //nolint:errchkjson // strings and numbers only
	return string(text)
}

// save stores the ledger's entries, and since when the work is abandoned, if it is.
//
// The record and the list take separate writes. They are ordered so that, at
// any crash, no adopted object is listed without being recorded as adopted,
// and no created one has lost its seal without being listed.
func (r *run) save(ctx context.Context, abandoned *metav1.Time) error {
	if err := r.settleDoubts(ctx); err != nil {
		return err
	}
	stored := r.inventories.Get("", r.key)
	if stored == nil {
		return errInventoryGone
	}
	entries := r.ledger.list(r.key)
	record := r.record(v1alpha1.RecordOf(stored), entries)
	if record != stored.Annotations[v1alpha1.AnnotationRecord] || stored.Spec.AgentID != r.opts.AgentID {
		listed, err := r.saveList(ctx, stored, r.listable(stored), abandoned)
		if err != nil {
			return err
		}
		next := withAnnotation(listed, v1alpha1.AnnotationRecord, record)
		next.Spec.AgentID = r.opts.AgentID
		if stored, err = r.writeInventory(ctx, next); err != nil {
			return err
		}
	}
	_, err := r.saveList(ctx, stored, entries, abandoned)
	return err
}

// listable returns the entries that can be listed beside the stored record:
// all but the adopted objects that it does not name yet.
func (r *run) listable(stored *workv1.AppliedManifestWork) []entry {
	known := sets.New(v1alpha1.RecordOf(stored).Adopted...)
	return slices.DeleteFunc(r.ledger.list(r.key), func(e entry) bool { return e.adopted && !known.Has(e.uid) })
}

func (r *run) saveList(ctx context.Context, stored *workv1.AppliedManifestWork, entries []entry, abandoned *metav1.Time) (*workv1.AppliedManifestWork, error) {
	next := *stored
	next.Status = workv1.AppliedManifestWorkStatus{EvictionStartTime: abandoned, AppliedResources: make([]workv1.AppliedManifestResourceMeta, len(entries))}
	for i, e := range entries {
		next.Status.AppliedResources[i] = workv1.AppliedManifestResourceMeta{ResourceIdentifier: e.identifier(), Version: e.version, UID: string(e.uid)}
	}
	if slices.Equal(next.Status.AppliedResources, stored.Status.AppliedResources) && abandoned.Equal(stored.Status.EvictionStartTime) {
		return stored, nil
	}
	return r.writeInventory(ctx, &next, "status")
}

func (r *run) writeInventory(ctx context.Context, inventory *workv1.AppliedManifestWork, subresource ...string) (*workv1.AppliedManifestWork, error) {
	written, err := kube.Metadata(kube.AppliedManifestWorks).On(r.local).Replace(ctx, r.key, inventory, subresource...)
	if apierrors.IsNotFound(err) {
		// The cache is wrong, and the next run must not build on it.
		r.inventories.Forget(inventory)
	}
	if err != nil {
		return nil, fmt.Errorf("write AppliedManifestWork: %w", err)
	}
	inventory.ObjectMeta = written.ObjectMeta
	return r.inventories.Store(inventory), nil
}

// closeInventory starts the inventory's deletion, which its finalizer holds.
// That is the durable sign that the work's deletion has begun.
func (r *run) closeInventory(ctx context.Context) error {
	stored := r.inventories.Get("", r.key)
	if stored == nil || stored.DeletionTimestamp != nil {
		return nil
	}
	held, err := kube.Metadata(kube.AppliedManifestWorks).On(r.local).Delete(ctx, r.key, stored.UID)
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("delete AppliedManifestWork: %w", err)
	case held == nil:
		r.inventories.Forget(stored)
	default:
		closed := *stored
		closed.ObjectMeta = held.ObjectMeta
		r.inventories.Store(&closed)
	}
	return nil
}

func (r *run) removeInventory(ctx context.Context) error {
	if err := r.closeInventory(ctx); err != nil {
		return err
	}
	stored := r.inventories.Get("", r.key)
	if stored == nil {
		return nil
	}
	_, err := kube.Metadata(kube.AppliedManifestWorks).On(r.local).SetFinalizer(ctx, stored, workv1.AppliedManifestWorkFinalizer, false)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("release AppliedManifestWork: %w", err)
	}
	r.inventories.Forget(stored)
	return nil
}
