package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	// establishTimeout is how long a work waits for its own CRDs before it reports on them.
	establishTimeout = 5 * time.Second
	// hubTimeout keeps a silent hub from holding up repairs.
	hubTimeout = 10 * time.Second
)

// deliver brings the cluster to what a live work declares, and reports on it.
func (r *run) deliver(ctx context.Context) error {
	executor, refusal := executorOf(&r.work.Spec)
	if len(r.items) == 0 {
		refusal = errors.New("the work has no manifests, so nothing is changed: delete the work to remove its objects")
	}
	r.actAs(executor)
	if complete := meta.IsStatusConditionTrue(r.work.Status.Conditions, workv1.WorkComplete); complete || refusal != nil {
		return r.standStill(ctx, complete, refusal)
	}

	r.resolve(ctx)
	r.watchItems(ctx)
	if err := r.begin(ctx); err != nil {
		if !apierrors.IsConflict(err) && ctx.Err() == nil {
			r.refuse(err)
		}
		return err
	}
	r.applyAll(ctx)
	r.desire.tried.Store(true)
	together(slices.DeleteFunc(slices.Clone(r.items), r.readAtOnce), func(it *item) { r.read(ctx, it) })
	if err := ctx.Err(); err != nil {
		return err // a stop is not the work's failure
	}

	var pruneErr error
	if leaving := r.leaving(); len(leaving) > 0 && !r.offline() {
		// What has arrived is on record before anything goes.
		if pruneErr = r.save(ctx, nil); pruneErr == nil {
			_, pruneErr = r.letGo(ctx, leaving, r.work.Spec.DeleteOption)
		}
	}
	// The seals stand in for the inventory, so the hub need not wait for it.
	r.report(pruneErr)
	r.releaseUnused()
	if err := r.save(ctx, nil); err != nil {
		return err
	}
	r.takeOver()
	return pruneErr
}

// standStill changes no object, for a work that is complete or cannot be
// acted on. Its deleteOption is still recorded, in case it vanishes.
func (r *run) standStill(ctx context.Context, complete bool, refusal error) error {
	r.desire.tried.Store(true)
	if complete {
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
	r.releaseUnused()
	return err
}

// begin stores the work's finalizer and its inventory, both of which must
// exist before any object does.
func (r *run) begin(ctx context.Context) error {
	if r.offline() || slices.Contains(r.work.Finalizers, workv1.ManifestWorkFinalizer) {
		return r.prepareInventory(ctx)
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
		if !it.resolved() {
			continue
		}
		key := watchKey{api: *it.api}
		if it.readOnly.Load() {
			key.namespace, key.name = it.id.namespace, it.id.name
		}
		it.watch = r.watching(ctx, key)
	}
}

func (r *run) applyAll(ctx context.Context) {
	for current := range stages {
		var due []*item
		for _, it := range r.items {
			if it.resolved() && stageOf(it.GroupKind()) == current && r.due(it) && !r.settled(it) {
				due = append(due, it)
			}
		}
		together(due, func(it *item) { r.fail(it, r.apply(ctx, it)) })
		if current == stageContainers {
			r.awaitKinds(ctx, due)
		}
	}
	failing := slices.ContainsFunc(r.items, func(it *item) bool { return it.failure != nil })
	if !failing {
		r.earlier = nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if failing {
		r.waiting[r.key] = true
	} else {
		delete(r.waiting, r.key)
	}
}

// awaitKinds gives CRDs that were just written a moment to be served.
func (r *run) awaitKinds(ctx context.Context, written []*item) {
	awaited := func(it *item) bool {
		return it.failure != nil && errors.Is(it.failure.err, kube.ErrUnserved) && slices.ContainsFunc(written, func(crd *item) bool {
			_, group, _ := strings.Cut(crd.id.name, ".")
			return crd.Group == crdGroup && crd.failure == nil && group == it.Group
		})
	}
	backoff := retry.Backoff{Max: 100 * time.Millisecond}
	for deadline := time.Now().Add(establishTimeout); slices.ContainsFunc(r.items, awaited) && time.Now().Before(deadline); {
		if !retry.Sleep(ctx, backoff.Next()) {
			return
		}
		for _, it := range r.items {
			if awaited(it) {
				it.failure.retryAt = time.Time{}
			}
		}
		r.resolve(ctx)
		r.watchItems(ctx)
	}
}

// leaving returns the entries that the work no longer declares.
func (r *run) leaving() []entry {
	// A manifest that is not understood may yet mean any object of its name.
	unclear := map[string]bool{}
	for _, it := range r.items {
		if !it.resolved() {
			unclear[it.claim.name] = true
		}
	}
	return slices.DeleteFunc(r.ledger.list(r.key), func(e entry) bool {
		it := r.byID[e.objectID]
		return it != nil && !it.readOnly.Load() || unclear[e.name] || unclear[""]
	})
}

// takeOver relieves the inventories that this work had under other hub
// addresses of the objects that it now holds itself.
func (r *run) takeOver() {
	for _, other := range r.ledger.marking(markerKey(r.name)) {
		if other == r.key {
			continue
		}
		for _, e := range r.ledger.list(other) {
			if _, held := r.ledger.get(r.key, e.objectID); held {
				r.ledger.drop(other, e.objectID)
				r.loop.Add(other)
			}
		}
	}
}
