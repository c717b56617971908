package work

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/fields"
)

// handOverTimeout is how long a work waits for another to win back its fields.
const handOverTimeout = 2 * time.Second

// succession says who else declares an object that a work lets go of.
type succession int

const (
	byNone succession = iota
	byAnother
	// byEnforcer is another work that owns every field that it declares.
	byEnforcer
)

// successors says who takes the object over, or how long to wait before asking again.
func (r *run) successors(d departure, live *observed) (taken succession, wait time.Duration) {
	holders := r.ledger.holders(d.uid)
	claims := r.desires.claimsOn(d.api, d.objectID)
	for _, c := range claims {
		switch enforced := c.enforced.Load(); {
		case c.of == r.desire:
		case c.of.key == r.key, !c.of.tried.Load():
			return byNone, handOverDelay // it is declared anew, and about to be taken up
		case c.readOnly.Load(), c.finished.Load():
		case !d.keep && !slices.ContainsFunc(holders, func(h holder) bool { return h.inventory == c.of.key }):
			// Released now, it would be nobody's to delete.
			return byNone, maxRetryDelay
		case enforced != nil && slices.Contains(live.owners, *enforced):
			taken = byEnforcer
		case !d.keep && (c.interrupted.Load() || c.of.heldUp.Load()):
			// Released now, it would keep for good the fields that only this work declared.
			c.awaited.Store(nil)
			return byNone, 5 * handOverDelay
		case enforced != nil && c.awaitedFor() < handOverTimeout:
			r.loop.Add(c.of.key) // it may be backing off from a fight with this work
			return byNone, handOverDelay
		default:
			taken = max(taken, byAnother)
		}
	}
	for _, c := range claims {
		c.awaited.Store(nil)
	}
	return taken, 0
}

// awaitedFor returns how long others have waited for the claim's work to win back its fields.
func (c *claim) awaitedFor() time.Duration {
	now := time.Now()
	c.awaited.CompareAndSwap(nil, &now)
	return now.Sub(*cmp.Or(c.awaited.Load(), &now))
}

// interruption reports a failure that says nothing of the manifest: of the network, the server, or a race.
func interruption(err error) bool {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return status.ErrStatus.Code >= http.StatusInternalServerError || apierrors.IsUnauthorized(err) || apierrors.IsTooManyRequests(err) ||
			apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF)
}

// release takes the work's marks off an object that stays. If withdraw, the
// object has moved to another work, and loses the fields that only this one declared.
func (r *run) release(ctx context.Context, d departure, live *observed, shared, withdraw bool) error {
	key, manager := markerKey(r.name), fieldManager(r.name)
	// After a change of hub address, the work of the same name carries on with the same marks.
	if slices.ContainsFunc(r.otherHolders(d.uid), func(h holder) bool { return slices.Contains(r.ledger.marking(key), h.inventory) }) {
		return nil
	}
	resource := objects(r.client, d.api, d.namespace)
	if withdraw && fields.Find(live.owners, manager) >= 0 {
		nothing := manifest{"apiVersion": schema.GroupVersion{Group: d.api.Group, Version: d.api.Version}.String(), "kind": d.api.Kind}
		nothing["metadata"] = map[string]any{"name": d.name, "resourceVersion": live.ResourceVersion, "uid": string(d.uid)}
		written, _, err := resource.Apply(ctx, d.name, nothing, kube.ApplyOptions{FieldManager: manager})
		if err == nil {
			live = r.sawReleased(d, written)
		} else if !apierrors.IsInvalid(err) { // the object cannot do without those fields
			return err
		}
	}

	patch := kube.AtVersion(live.ResourceVersion)
	others := len(live.markers)
	if live.marker(key).key != "" {
		others--
		patch = append(patch, kube.Operation{Op: "remove", Path: pointer("annotations", key)})
	}
	if others == 0 && live.labelled {
		patch = append(patch, kube.Operation{Op: "remove", Path: pointer("labels", v1alpha1.LabelDelivered)})
	}
	if entry := fields.Find(live.owners, manager); shared && entry >= 0 && len(live.owners) > 1 {
		// A co-owner that never writes again would keep the other work from removing a field.
		patch = append(patch, kube.Operation{Op: "remove", Path: ownerPointer(entry)})
	}
	if len(patch) > 1 {
		written, err := resource.Patch(ctx, d.name, types.JSONPatchType, patch)
		if err != nil {
			return err
		}
		r.sawReleased(d, written)
	}
	removals.WithLabelValues("released").Inc()
	r.log.Debug("released", zap.String("work", r.name), zap.Stringer("object", d))
	return nil
}

func (r *run) sawReleased(d departure, written *observed) *observed {
	if written.labelled {
		d.watch.Store(written)
	} else {
		d.watch.Forget(written)
	}
	r.announce(r.key, d.api, written, false)
	return written
}
