package work

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
)

const (
	// maxRetryDelay is the longest wait after a failure that no watch would see mended.
	maxRetryDelay = 4 * time.Second
	// conflictRetryDelay is for one that only a change to a watched object mends.
	conflictRetryDelay = time.Minute
	// arrivalDelay merges the arrivals of one delivery, and lets discovery catch up.
	arrivalDelay = 20 * time.Millisecond
)

// state is what the agent remembers of one inventory between runs. Only the
// run for its key touches it.
type state struct {
	// running is held by that run, or by another that moves objects into this inventory.
	running sync.Mutex
	since   time.Time
	// created says that this process made the inventory, for a work that had none.
	created bool
	// overtaken is the one field that the hub's watch sets: see noteOvertaken.
	overtaken atomic.Bool
	inherited bool
	// fromStock says that this process took the inventory over from a stock agent.
	fromStock bool
	// recovered says that the cluster was searched for objects that the stored inventory lacks.
	recovered bool
	// searchFailing is since when such a search has failed on a cluster that answers.
	searchFailing time.Time
	watches       map[watchKey]*watch
	condition     workState

	desire *desire
	items  []*item
	byID   map[objectID]*item
	// earlier is the progress of the previous revision, for this one to carry on.
	earlier map[objectID]*progress
}

// run is one reconcile of one inventory.
type run struct {
	*Agent
	*state
	key string
	// name is the work's; work is nil once that has vanished.
	name string
	work *workv1.ManifestWork
	// client acts as the executor, if there is one.
	client   *kube.Client
	executor string
	// fresh says that nothing was ever delivered under this inventory.
	fresh bool
	used  map[watchKey]bool

	reportedOnce sync.Once
	reported     map[objectID]*workv1.ManifestCondition

	againMu sync.Mutex
	again   time.Duration
}

func (a *Agent) reconcile(ctx context.Context, key string) (time.Duration, error) {
	d, listed := a.desires.get(key)
	r := &run{Agent: a, key: key, used: map[watchKey]bool{}}
	var step func(context.Context) error
	switch {
	case d == nil && !listed:
		return 0, nil
	case d == nil:
		step = r.abandon
	case d.saved != nil:
		r.work, step = d.saved, r.deliver
	default:
		r.work, step = a.works.Get(a.opts.ClusterName, d.name), r.deliver
		if vanished(r.work) || revisionOf(r.work) != d.revision {
			return 0, nil // the watch is about to say so
		}
		if r.skipUndecodable() {
			return 0, nil
		}
		if d.deleting {
			step = r.finalize
		}
	}
	r.state = a.stateOf(key)
	r.running.Lock()
	defer r.running.Unlock()
	r.plan(d)
	err := step(ctx)
	return r.again, err
}

func (a *Agent) stateOf(key string) *state {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.states[key] == nil {
		a.states[key] = &state{since: time.Now(), watches: map[watchKey]*watch{}}
	}
	return a.states[key]
}

// plan starts on a new revision, or none.
func (r *run) plan(d *desire) {
	if d != nil {
		r.name = d.name
	}
	if d == r.desire {
		return
	}
	if d != nil && r.desire == nil {
		r.overtaken.Store(false)
	}
	r.earlier = nil
	if d != nil && r.desire != nil && d.uid == r.desire.uid {
		r.earlier = make(map[objectID]*progress, len(r.byID))
		for id, it := range r.byID {
			r.earlier[id] = it.progress
		}
	}
	r.desire, r.items, r.byID = d, nil, map[objectID]*item{}
	if d != nil {
		r.items = make([]*item, len(d.claims))
		for i := range d.claims {
			r.items[i] = &item{claim: &d.claims[i], ordinal: i}
		}
	}
}

// forget ends the agent's interest in an inventory that is gone.
func (r *run) forget() {
	clear(r.used)
	r.releaseUnused()
	r.setState(stateNone)
	r.ledger.close(r.key)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.states, r.key)
	delete(r.waiting, r.key)
}

func (r *run) actAs(executor string) {
	r.executor, r.client = executor, r.local.As(executor)
}

// offline says that the work is a saved copy, on whose word nothing is deleted.
func (r *run) offline() bool { return r.desire != nil && r.desire.saved != nil }

// watching returns a watch, which the inventory keeps for as long as its runs ask for it.
func (r *run) watching(ctx context.Context, key watchKey) *watch {
	r.used[key] = true
	if r.watches[key] == nil {
		r.watches[key] = r.tracker.acquire(ctx, key, r.key)
	}
	return r.watches[key]
}

func (r *run) releaseUnused() {
	for key, w := range r.watches {
		if !r.used[key] {
			r.tracker.release(w, r.key)
			delete(r.watches, key)
		}
	}
}

// after asks for another run within delay.
func (r *run) after(delay time.Duration) {
	r.againMu.Lock()
	defer r.againMu.Unlock()
	if delay = max(delay, time.Millisecond); r.again == 0 || delay < r.again {
		r.again = delay
	}
}

// due reports whether an item is worth a try now. Each has its own backoff,
// so that a busy neighbour does not drive the retries of a broken manifest.
func (r *run) due(it *item) bool {
	f := it.failure
	if f == nil {
		return true
	}
	if _, hopeless := errors.AsType[permanent](f.err); hopeless {
		return false
	}
	if wait := time.Until(f.retryAt); wait > 0 && f.arrivals == r.arrivals.Load() && f.version == it.cachedVersion() {
		r.after(wait)
		return false
	}
	return true
}

func (it *item) cachedVersion() string {
	if it.watch != nil {
		if obj := it.watch.Get(it.id.namespace, it.id.name); obj != nil {
			return obj.ResourceVersion
		}
	}
	return ""
}

// fail records the outcome of a try, which is nil for success.
func (r *run) fail(it *item, err error) {
	if err == nil {
		it.failure = nil
		return
	}
	if it.isSecret() {
		err = withoutValues(err)
	}
	if it.failure == nil {
		it.failure = &failure{}
	}
	f := it.failure
	if !errors.Is(err, context.Canceled) && (f.err == nil || f.err.Error() != err.Error()) {
		applyErrors.Inc()
		r.log.Warn("a manifest is not applied", zap.String("work", r.name), zap.Int("manifest", it.ordinal),
			zap.String("kind", it.Kind), zap.String("name", it.name), zap.String("error", clip(err.Error())))
	}
	f.err, f.version, f.arrivals, f.backoff.Max = err, it.cachedVersion(), r.arrivals.Load(), maxRetryDelay
	if f.version != "" && apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		f.retryAt = time.Now().Add(conflictRetryDelay)
	} else {
		f.retryAt = time.Now().Add(f.backoff.Next())
	}
	if _, hopeless := errors.AsType[permanent](err); !hopeless {
		r.after(time.Until(f.retryAt))
	}
}

// together calls do for each of items, concurrently.
func together[T any](items []T, do func(T)) {
	if len(items) == 1 {
		do(items[0])
		return
	}
	var group errgroup.Group
	group.SetLimit(workers)
	for _, each := range items {
		group.Go(func() error {
			do(each)
			return nil
		})
	}
	_ = group.Wait() // none fails
}
