package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// hubTimeout keeps a silent hub from holding up repairs.
const hubTimeout = 10 * time.Second

// deliver brings the cluster to what a live work declares, and reports on it.
func (r *run) deliver(ctx context.Context) error {
	executor, refusal := executorOf(&r.work.Spec)
	if len(r.items) == 0 {
		refusal = errors.New("the work has no manifests, so nothing is changed: delete the work to remove its objects")
	}
	if limit := validation.DNS1123SubdomainMaxLength - len(r.inventoryName("")); len(r.name) > limit {
		refusal = fmt.Errorf("the work's name is too long for its AppliedManifestWork: use at most %d characters", limit)
	}
	r.actAs(executor)
	r.inherit()
	if complete := meta.IsStatusConditionTrue(r.work.Status.Conditions, workv1.WorkComplete); complete || refusal != nil {
		return r.standStill(ctx, complete, refusal)
	}

	r.resolve(ctx)
	r.watchItems(ctx)
	r.desire.heldUp.Store(true)
	if err := r.begin(ctx); err != nil {
		if !apierrors.IsConflict(err) && ctx.Err() == nil {
			r.refuse(err)
		}
		return err
	}
	r.desire.heldUp.Store(false)
	r.applyAll(ctx)
	r.desire.tried.Store(true)
	together(slices.DeleteFunc(slices.Clone(r.items), r.readAtOnce), func(it *item) { r.read(ctx, it) })
	if err := ctx.Err(); err != nil {
		return err // a stop is not the work's failure
	}

	pruneErr := r.prune(ctx)
	// The seals stand in for the inventory, so the hub need not wait for it.
	r.report(pruneErr)
	r.releaseUnused()
	if err := r.save(ctx, nil); err != nil {
		return err
	}
	r.takeOver()
	return pruneErr
}

// prune lets go of what the work no longer declares.
func (r *run) prune(ctx context.Context) error {
	leaving := r.leaving()
	if len(leaving) == 0 || r.offline() {
		return nil
	}
	// What has arrived is on record before anything goes.
	if err := r.save(ctx, nil); err != nil {
		return err
	}
	leaving, err := r.leaveCopiesBehind(ctx, leaving)
	if err != nil {
		return err
	}
	_, err = r.letGo(ctx, leaving, r.work.Spec.DeleteOption)
	return err
}

// standStill changes no object, for a work that is complete or cannot be
// acted on. Its deleteOption is still recorded, in case it vanishes.
func (r *run) standStill(ctx context.Context, complete bool, refusal error) error {
	if complete {
		for _, it := range r.items {
			it.finished.Store(true)
		}
		r.desire.tried.Store(true)
		r.setState(stateComplete)
	} else {
		r.refuse(refusal)
	}
	stored := r.inventories.Get("", r.key)
	if stored == nil && len(r.ledger.list(r.key)) == 0 || r.offline() {
		return nil
	}
	if stored != nil && !complete {
		r.actAs(v1alpha1.RecordOf(stored).Executor)
	}
	err := r.begin(ctx)
	if r.releaseUnused(); err == nil {
		r.takeOver()
	}
	return err
}

// begin stores the work's finalizer and its inventory, both of which must
// exist before any object does.
func (r *run) begin(ctx context.Context) error {
	if r.offline() || slices.Contains(r.work.Finalizers, workv1.ManifestWorkFinalizer) {
		return r.prepareInventory(ctx)
	}
	if r.inventories.Get("", r.key) != nil {
		// In turn, because both may write to the work. A missing finalizer can also be a sign of a restore.
		if err := r.prepareInventory(ctx); err != nil {
			return err
		}
		return r.setFinalizer(ctx, true)
	}
	finalized := make(chan error, 1)
	go func() { finalized <- r.setFinalizer(ctx, true) }()
	return errors.Join(r.prepareInventory(ctx), <-finalized)
}

func (r *run) setFinalizer(ctx context.Context, present bool) error {
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	// The cached work may be newer, by a status that was written meanwhile.
	work := r.works.Get(r.opts.ClusterName, r.name)
	if work == nil || work.UID != r.work.UID {
		work = r.work
	}
	written, err := r.hubWorks().SetFinalizer(ctx, work, workv1.ManifestWorkFinalizer, present)
	switch {
	case !present && apierrors.IsNotFound(err):
	case apierrors.IsNotFound(err):
		return apierrors.NewConflict(workv1.Resource("manifestworks"), r.name, err) // deleted just now
	case err != nil:
		return fmt.Errorf("set the work's finalizer on the hub: %w", err)
	case present:
		known := *work
		known.Finalizers, known.ResourceVersion = written.Finalizers, written.ResourceVersion
		r.works.Store(&known)
	default:
		r.works.Forget(work)
	}
	return nil
}

func (r *run) watchItems(ctx context.Context) {
	for _, it := range r.items {
		if it.busy || !it.resolved() {
			continue
		}
		key := watchKey{api: *it.api}
		if it.readOnly.Load() {
			key.namespace, key.name = it.id.namespace, it.id.name
		}
		it.watch = r.watching(ctx, key)
	}
}

// leaving returns the entries that the work no longer declares, less those
// that a failed manifest may have been meant to replace: any of its name and,
// unless they are only data that stops nothing by going, any of its kind.
func (r *run) leaving() []entry {
	names, kinds := map[string]bool{}, map[objectID]bool{}
	for _, it := range r.items {
		if _, held := r.ledger.get(r.key, it.id); !it.resolved() || it.failure != nil && !held {
			names[it.name] = true
			kinds[objectID{group: it.id.group, resource: it.id.resource}] = it.api != nil && !onlyData(*it.api)
		}
	}
	return slices.DeleteFunc(r.ledger.list(r.key), func(e entry) bool {
		if it := r.byID[e.objectID]; it != nil {
			return !it.readOnly.Load()
		}
		return names[e.name] || names[""] || kinds[objectID{group: e.group, resource: e.resource}]
	})
}
