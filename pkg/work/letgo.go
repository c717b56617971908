package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// handOverDelay is how soon to look again at an object that another work is about to act on.
const handOverDelay = 100 * time.Millisecond

var orphanAll = &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan}

// outlives reports whether the object stays when a work with that deleteOption lets go of it.
func (e entry) outlives(option *workv1.DeleteOption) bool {
	return e.adopted && !e.disposable || v1alpha1.Orphans(option, e.identifier())
}

// departure is an entry on its way out of an inventory.
type departure struct {
	entry
	api   kube.API
	watch *watch
	// keep says that the object must stay, whoever else holds it.
	keep bool
}

// letGo deletes or releases objects, last stage first. An entry stays in the
// ledger until its object is released or gone; those that remain are returned.
func (r *run) letGo(ctx context.Context, entries []entry, option *workv1.DeleteOption) (remaining []objectID, err error) {
	var mu sync.Mutex
	var errs []error
	outcome := func(id objectID, done bool, err error) {
		if done && err == nil {
			r.ledger.drop(r.key, id)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		remaining = append(remaining, id)
		if err != nil {
			if id.group == "" && id.resource == "secrets" {
				err = withoutValues(err)
			}
			errs = append(errs, fmt.Errorf("remove %s: %w", id, err))
		}
	}

	var byStage [stages][]departure
	for _, e := range entries {
		api, err := r.discovery.Resource(ctx, e.group, e.version, e.resource)
		if err != nil {
			if errors.Is(err, kube.ErrUnserved) {
				err = r.checkCRDIsGone(ctx, e.objectID)
			}
			outcome(e.objectID, true, err)
			continue
		}
		d := departure{entry: e, api: api, watch: r.watching(ctx, watchKey{api: api})}
		if it := r.byID[e.objectID]; it != nil {
			d.disposable = it.disposable
		}
		d.keep = d.outlives(option) || r.work != nil && configFor(r.work.Spec.ManifestConfigs, e.objectID).is(workv1.UpdateStrategyTypeReadOnly)
		s := stageOf(schema.GroupKind{Group: api.Group, Kind: api.Kind})
		byStage[s] = append(byStage[s], d)
	}
	blocked := false
	for s, departures := range slices.Backward(byStage[:]) {
		// Containers wait for their contents. Everything waits for custom
		// resources, whose finalizers may need an operator from the same work.
		blocked = blocked || stage(s) == stageContainers && len(remaining) > 0
		together(departures, func(d departure) {
			if blocked {
				outcome(d.objectID, false, nil)
				return
			}
			done, err := r.depart(ctx, d)
			outcome(d.objectID, done, err)
		})
		blocked = blocked || stage(s) == stageCustom && len(remaining) > len(errs)
	}
	if len(remaining) > 0 {
		r.after(maxRetryDelay)
	}
	slices.SortFunc(remaining, objectID.compare)
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return remaining, errors.Join(errs...)
}

// checkCRDIsGone returns nil if an object whose kind is not served went with
// its CRD. A CRD that merely serves no version still stores its objects.
func (r *run) checkCRDIsGone(ctx context.Context, id objectID) error {
	name := id.resource + "." + id.group
	switch _, err := kube.CRDs.On(r.local).Get(ctx, name); {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil // an agent that may not read CRDs has no way to know better
	case err != nil:
		return err
	}
	return fmt.Errorf("the CRD %s still stores it but serves no version: serve a version again, or delete the CRD", name)
}

// depart deals with one object, and reports whether the work is done with it.
func (r *run) depart(ctx context.Context, d departure) (done bool, err error) {
	lock := d.String()
	r.locks.LockKey(lock)
	defer r.locks.UnlockKey(lock) //nolint:errcheck // never fails

	direct := r.unwatched(ctx, d.watch)
	for range raceTries {
		live := d.watch.Get(d.namespace, d.name)
		if direct || live == nil {
			live, err = r.get(ctx, d.api, d.objectID)
		}
		if err == nil {
			done, err = r.dispose(ctx, d, live)
		}
		if direct = true; !apierrors.IsConflict(err) {
			break
		}
	}
	switch {
	case diagnose.Unserved(err):
		r.discovery.Forget(d.api) // another version may serve it
		r.after(handOverDelay)
		return false, nil
	case apierrors.IsNotFound(err):
		done, err = true, nil
	}
	if done && err == nil {
		// Under the lock, or two works that let go together would each leave it to the other.
		r.ledger.drop(r.key, d.objectID)
	}
	return done, err
}

func (r *run) dispose(ctx context.Context, d departure, live *observed) (done bool, err error) {
	if live == nil || live.uid != d.uid {
		return true, nil // whatever has its name now is not ours
	}
	holders := r.ledger.holders(d.uid)
	if len(holders)-len(r.otherHolders(d.uid)) > 1 {
		return true, nil // the work lists it under another API group too
	}
	taken, wait := r.successors(d, live)
	switch shared := len(holders) > 1 || taken != byNone; {
	case wait > 0:
		r.after(wait)
		return false, nil
	case d.keep || shared:
		return true, r.release(ctx, d, live, shared, taken == byEnforcer && !d.keep)
	case live.terminating:
		return false, nil
	case isContainer(d.objectID):
		occupant, leaving, err := r.occupant(ctx, d)
		if err != nil || leaving {
			r.after(5 * handOverDelay)
			return false, err
		}
		if occupant != "" {
			message := fmt.Sprintf("%s of work %s is released, not deleted, because it still contains %s", d, r.name, occupant)
			r.log.Info(message)
			r.events.onInventory(r.inventories.Get("", r.key), "NotEmpty", message)
			return true, r.release(ctx, d, live, false, false)
		}
	}
	remaining, err := r.remove(ctx, d.watch, d.api, live)
	return !remaining, err
}

func (r *run) otherHolders(uid types.UID) []holder {
	return slices.DeleteFunc(r.ledger.holders(uid), func(h holder) bool { return h.inventory == r.key })
}

// remove is the only place where the agent deletes a delivered object.
func (r *run) remove(ctx context.Context, w *watch, api kube.API, live *observed) (remaining bool, err error) {
	held, err := objects(r.client, api, live.Namespace).Delete(ctx, live.Name, live.uid)
	if err != nil {
		return true, err
	}
	removals.WithLabelValues("deleted").Inc()
	r.log.Debug("deleted", zap.String("work", r.name), zap.String("kind", api.Kind), zap.String("namespace", live.Namespace), zap.String("name", live.Name))
	if held == nil {
		w.Forget(live)
	} else if held.labelled {
		w.Store(held)
	}
	r.announce(r.key, api, live, true)
	return held != nil, nil
}
