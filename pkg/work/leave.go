package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Leaving lets go of all that one agent has delivered. It needs no hub, and
// the agent must have stopped.
type Leaving struct {
	AgentID string
	// HubHash, if known, brings in what a stock agent left for this one.
	HubHash string
	// Purge deletes the objects that deleting their works would.
	Purge bool
}

// Fate counts what becomes of one work's objects. A Namespace or CRD among the
// deleted still stays if something else is found in it.
type Fate struct {
	Work          string
	Stay, Deleted int
}

// Plan says what Run would do, given all of the cluster's inventories.
func (l Leaving) Plan(all []*workv1.AppliedManifestWork) (fates []Fate) {
	kept := l.kept(all)
	for _, inventory := range all {
		if !belongsTo(inventory, l.AgentID, l.HubHash) {
			continue
		}
		fate := Fate{Work: inventory.Spec.ManifestWorkName}
		for _, e := range entriesOf(inventory) {
			if l.Purge && !kept.Has(e.uid) {
				fate.Deleted++
			} else {
				fate.Stay++
			}
		}
		fates = append(fates, fate)
	}
	slices.SortStableFunc(fates, func(a, b Fate) int { return cmp.Compare(a.Work, b.Work) })
	return fates
}

// kept returns the objects that any of their holders would leave, so that the
// order in which works go decides nothing.
func (l Leaving) kept(all []*workv1.AppliedManifestWork) sets.Set[types.UID] {
	kept := sets.New[types.UID]()
	for _, inventory := range all {
		option := v1alpha1.RecordOf(inventory).DeleteOption
		for _, e := range entriesOf(inventory) {
			if inventory.Spec.AgentID != l.AgentID || e.outlives(option) {
				kept.Insert(e.uid)
			}
		}
	}
	return kept
}

// Run releases or deletes the objects as client's user, and removes their
// inventories. It returns the objects that are still on the cluster.
func (l Leaving) Run(ctx context.Context, client *kube.Client) (left []string, err error) {
	log := zap.NewNop()
	a := newLocal(client, l.HubHash, Options{AgentID: l.AgentID}, log, func(error) {})
	a.events = newEvents(client, nil, log)
	defer reconcile.Start(ctx, a.inventories.Run, a.tracker.run, func(ctx context.Context) { a.loop.Run(ctx, nil) })()
	if err := a.inventories.Wait(ctx); err != nil {
		return nil, fmt.Errorf("list AppliedManifestWorks: %w", err)
	}
	all := a.inventories.List()
	kept := l.kept(all)
	var runs []*run
	for _, stored := range all {
		if belongsTo(stored, l.AgentID, l.HubHash) {
			// As a work that is being deleted, so that another's Namespace waits for its objects.
			a.desires.staged[stored.Name] = &desire{revision: revision{deleting: true}}
			runs = append(runs, &run{
				Agent: a, state: a.stateOf(stored.Name), key: stored.Name, name: stored.Spec.ManifestWorkName, client: client, used: map[watchKey]bool{},
			})
		}
	}
	a.desires.commit()
	if err := eachRun(runs, func(r *run) error { return r.prepareToLeave(ctx, l.Purge, kept) }); err != nil {
		return nil, err
	}
	var finds []*find
	for _, r := range runs {
		for _, e := range a.ledger.list(r.key) {
			finds = append(finds, &find{entry: e})
		}
	}
	if err := l.drain(ctx, a, runs); err != nil {
		return nil, err
	}
	err = eachFind(finds, "read", func(f *find) error { return a.lookUp(ctx, f) })
	names := sets.New[string]()
	for _, f := range finds {
		if f.live != nil && f.live.UID == f.uid {
			names.Insert(f.String())
		}
	}
	return sets.List(names), err
}

// prepareToLeave completes the inventory. For a purge it records what must
// stay, since the work that says so may be gone when this is run again.
func (r *run) prepareToLeave(ctx context.Context, purge bool, kept sets.Set[types.UID]) error {
	stored := r.inventories.Get("", r.key)
	if stored == nil {
		return errInventoryGone
	}
	if err := r.recoverAll(ctx, stored); err != nil {
		return err
	}
	for _, e := range r.ledger.list(r.key) {
		if purge && kept.Has(e.uid) {
			e.adopted, e.disposable = true, false
			r.ledger.put(r.key, e)
		}
	}
	return r.save(ctx, stored.Status.EvictionStartTime)
}

// drain goes over the works until they hold nothing. Waiting for an object's
// finalizers costs no request, because the watches answer.
func (l Leaving) drain(ctx context.Context, a *Agent, runs []*run) error {
	var option *workv1.DeleteOption
	if !l.Purge {
		option = orphanAll
	}
	for backoff := (retry.Backoff{Max: time.Second / 2}); ; {
		err := eachRun(runs, func(r *run) error {
			if remaining, err := r.letGo(ctx, a.ledger.list(r.key), option); len(remaining) > 0 {
				return err
			}
			return r.removeInventory(ctx)
		})
		runs = slices.DeleteFunc(runs, func(r *run) bool { return a.inventories.Get("", r.key) == nil && len(a.ledger.list(r.key)) == 0 })
		if len(runs) == 0 || err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
			return err
		}
		if !retry.Sleep(ctx, backoff.Next()) {
			var remaining []entry
			for _, r := range runs {
				remaining = append(remaining, a.ledger.list(r.key)...)
			}
			return fmt.Errorf("%w, with these still to go, perhaps held by finalizers: %s", ctx.Err(), clip(fmt.Sprintf("%q", remaining)))
		}
	}
}

func eachRun(runs []*run, do func(*run) error) (err error) {
	var mu sync.Mutex
	together(runs, func(r *run) {
		if failure := do(r); failure != nil {
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, fmt.Errorf("work %s: %w", r.name, failure))
		}
	})
	return err
}
