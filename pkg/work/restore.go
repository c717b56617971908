package work

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// restored reports whether the hub's work may not descend from the one that the
// record describes, as after a restore of the hub. If so, an object that the
// work lacks was not removed from it by a user.
//
// The generation alone cannot show this, because edits after a restore raise it
// again. So the agent notes on the work's status each time that the work gains
// objects (see noteAddition). A restore takes that note back, and no edit renews it.
func restored(work *workv1.ManifestWork, record v1alpha1.Record) bool {
	if record.WorkUID == "" {
		return false // no agent of ours has applied the work yet
	}
	neverSeen := len(work.Status.Conditions) == 0 && !slices.Contains(work.Finalizers, workv1.ManifestWorkFinalizer)
	return work.UID != record.WorkUID || work.Generation < record.Generation || record.Restored ||
		neverSeen || lastAddition(work).Before(record.LastAddition.Time)
}

// lastAddition returns when the work last gained objects, as far as the hub knows.
func lastAddition(work *workv1.ManifestWork) time.Time {
	if note := meta.FindStatusCondition(work.Status.Conditions, v1alpha1.ConditionObjectsAdded); note != nil {
		return note.LastTransitionTime.Time
	}
	return time.Time{}
}

// handleRestore leaves behind the objects that a restore took out of the work.
// It must come before the record is written for the work's present generation,
// which erases the signs of a restore.
func (r *run) handleRestore(ctx context.Context) error {
	stored := r.inventories.Get("", r.key)
	if stored == nil {
		return errInventoryGone
	}
	record := v1alpha1.RecordOf(stored)
	if r.offline() || !restored(r.work, record) {
		return nil
	}
	r.resolve(ctx) // a work that is complete has had no need to
	// A deleted work of another UID declared none of these objects, whatever names it lists.
	stranger := r.desire.deleting && r.work.UID != record.WorkUID
	lacking := slices.DeleteFunc(r.ledger.list(r.key), func(e entry) bool { return r.byID[e.objectID] != nil && !stranger })
	return r.leaveBehind(ctx, lacking)
}

// noteAddition tells the hub that the work gains objects, before any of them is
// created. After a restore it also brings the hub level with the record again.
func (r *run) noteAddition(ctx context.Context, stored *workv1.AppliedManifestWork) error {
	record := v1alpha1.RecordOf(stored)
	edited := r.work.UID != record.WorkUID || r.work.Generation != record.Generation
	gains := edited && slices.ContainsFunc(r.items, func(it *item) bool {
		_, held := r.ledger.get(r.key, it.id)
		return !held && !it.readOnly.Load()
	})
	onHub := lastAddition(r.work)
	if r.offline() || !gains && !onHub.Before(record.LastAddition.Time) {
		return nil
	}
	// The time is stored in seconds, and must rise even if the clock does not.
	next := slices.MaxFunc([]time.Time{time.Now(), onHub.Add(time.Second), record.LastAddition.Add(time.Second)}, time.Time.Compare)
	note := condition(v1alpha1.ConditionObjectsAdded, isTrue, "ObjectsAdded", "The agent notices a restored hub by this time.")
	note.ObservedGeneration, note.LastTransitionTime = r.work.Generation, metav1.NewTime(next).Rfc3339Copy()
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	noted, err := r.reporter.setCondition(ctx, r.work, note)
	if err != nil {
		return fmt.Errorf("tell the hub that the work gains objects: %w", err)
	}
	r.work = noted
	return nil
}
