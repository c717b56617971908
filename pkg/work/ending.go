package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// finalize removes the objects of a work that is being deleted, then its
// inventory, and last its finalizer.
func (r *run) finalize(ctx context.Context) error {
	r.setState(stateDeleting)
	switch removed, err := r.crd.hubIsBeingRemoved(ctx, r.desire.seen); {
	case err != nil:
		return err
	case removed:
		// The work then vanishes, which abandons its objects.
		return r.finish(ctx)
	}
	stored := r.inventories.Get("", r.key)
	executor, err := executorOf(&r.work.Spec)
	if err != nil && stored != nil {
		executor = v1alpha1.RecordOf(stored).Executor
	}
	r.actAs(executor)
	r.inherit()
	r.resolve(ctx) // the latest spec may have made an object ReadOnly, or disposable
	if stored != nil {
		if err := r.recoverAll(ctx, stored); err != nil {
			return err
		}
		if err := r.handleRestore(ctx); err != nil {
			return err
		}
		if _, err := r.leaveCopiesBehind(ctx, r.ledger.list(r.key)); err != nil {
			return err
		}
		if err := r.saveUnlisted(ctx); err != nil {
			return err
		}
	}
	if err := r.closeInventory(ctx); err != nil {
		return err
	}
	r.takeOver()
	remaining, err := r.letGo(ctx, r.ledger.list(r.key), r.work.Spec.DeleteOption)
	if len(remaining) > 0 {
		r.reportDeleting(remaining, err)
		if r.inventories.Get("", r.key) != nil && ctx.Err() == nil {
			err = errors.Join(err, r.save(ctx, nil))
		}
		return err
	}
	if err := r.removeInventory(ctx); err != nil {
		return err
	}
	if err := r.finish(ctx); err != nil {
		return err
	}
	r.forget()
	return nil
}

// finish lets a deleted work go from the hub.
func (r *run) finish(ctx context.Context) error {
	if r.opts.Limiter.get().NoFinishing {
		return nil // limitsChanged brings the work back
	}
	return r.setFinalizer(ctx, false)
}

// saveUnlisted stores the inventory if it lacks an object, whose seal the next write would void.
func (r *run) saveUnlisted(ctx context.Context) error {
	stored := r.inventories.Get("", r.key)
	if stored == nil || stored.DeletionTimestamp != nil || slices.Equal(r.ledger.list(r.key), entriesOf(stored)) {
		return nil
	}
	return r.save(ctx, nil)
}

// abandon looks after an inventory whose work has vanished. Its objects stay,
// unless someone asks for them to be pruned or has opted in to eviction.
func (r *run) abandon(ctx context.Context) error {
	stored := r.inventories.Get("", r.key)
	if stored == nil || !belongsTo(stored, r.opts.AgentID, r.hubHash) {
		r.forget()
		return nil
	}
	record := v1alpha1.RecordOf(stored)
	r.name = stored.Spec.ManifestWorkName
	r.actAs(record.Executor)
	if err := r.recoverAll(ctx, stored); err != nil {
		return err
	}
	// The work of this name, if there is one, reports what is left here.
	if current := r.inventoryName(r.name); current != r.key {
		defer r.loop.Add(current)
	}
	var err error
	if record.LeftOver {
		err = r.forgetDeleted(ctx)
	}
	entries, since := r.ledger.list(r.key), stored.Status.EvictionStartTime
	overtaken := r.created && r.overtaken.Load()
	if overtaken {
		removed, err := r.crd.hubIsBeingRemoved(ctx, time.Now())
		if err != nil {
			return err
		}
		overtaken = !removed
		r.overtaken.Store(overtaken)
	}
	if since == nil && len(entries) > 0 && !overtaken {
		if stored.DeletionTimestamp != nil {
			// A deletion was forced midway. What is left needs an inventory that stays.
			if err := r.removeInventory(ctx); err != nil {
				return err
			}
			if err := r.createInventory(ctx, stored.Spec.HubHash, stored.Labels, record); err != nil {
				return err
			}
			r.after(0)
			return r.save(ctx, nil)
		}
		since = new(metav1.Now().Rfc3339Copy())
		if err := r.save(ctx, since); err != nil {
			return err
		}
		message := fmt.Sprintf("work %s is gone from the hub; its %d objects stay until it returns or `spokectl prune` removes them", r.name, len(entries))
		r.log.Warn(message, zap.String("inventory", r.key))
		r.events.onInventory(stored, "Abandoned", message)
	}
	r.setState(stateAbandoned)

	switch {
	case stored.DeletionTimestamp != nil && !overtaken:
		// Deleting an inventory never deletes what it lists.
		_, err = r.letGo(ctx, entries, orphanAll)
	case since != nil && r.pruneRequested(stored, since.Time):
		// `spokectl prune` has shown the copies to the user, who takes the place of the missing proof.
		for i := range entries {
			entries[i].adopted = entries[i].adopted && !entries[i].copied
		}
		_, err = r.letGo(ctx, entries, record.DeleteOption)
	case overtaken, since != nil && !record.LeftOver && r.evictable(since.Time):
		_, err = r.letGo(ctx, entries, record.DeleteOption)
	}
	r.releaseUnused()
	if len(r.ledger.list(r.key)) > 0 {
		return errors.Join(err, r.save(ctx, since))
	}
	if err := r.removeInventory(ctx); err != nil {
		return err
	}
	r.forget()
	return nil
}

// pruneRequested reports whether `spokectl prune` has asked for an abandoned inventory's objects to go.
func (r *run) pruneRequested(inventory *workv1.AppliedManifestWork, since time.Time) bool {
	// While the hub cannot be heard the work may be back; its next list wakes this one.
	return inventory.Annotations[v1alpha1.AnnotationPrune] == since.UTC().Format(time.RFC3339) && r.works.Current()
}

// evictable reports whether the eviction grace period, if there is one, has passed.
func (r *run) evictable(since time.Time) bool {
	grace := r.opts.EvictionGracePeriod
	if left := grace - time.Since(since); grace > 0 && left > 0 {
		r.after(left)
		return false
	}
	return grace > 0 && r.works.Current()
}
