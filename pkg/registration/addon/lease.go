package addon

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

const (
	conditionAvailable = "Available"
	// modeCustomized leaves the add-on's health to its manager on the hub.
	modeCustomized = "Customized"
	leaseGrace     = 5 * time.Minute

	reasonLease    = "ManagedClusterAddOnLease"
	reasonUpdated  = reasonLease + "Updated"
	reasonStopped  = reasonLease + "UpdateStopped"
	reasonNotFound = reasonLease + "NotFound"
)

// lease is the watch on the Lease that has the add-on's name.
type lease struct {
	runningCache[*coordinationv1.Lease]
	namespace string
}

func (t *addOnState) dropLease() {
	if t.lease != nil {
		t.lease.stop()
		t.lease = nil
	}
}

func (ctl *controller) syncLease(ctx context.Context, t *addOnState, a *addOn, r *report) {
	if a.Status.HealthCheck.Mode == modeCustomized {
		t.dropLease()
		return
	}
	unknown := func(err error) {
		r.set(conditionAvailable, metav1.ConditionUnknown, reasonNotFound, err.Error())
		r.fail(err)
	}
	namespace, err := a.installNamespace()
	if t.lease != nil && t.lease.namespace != namespace {
		t.dropLease()
	}
	if err != nil {
		unknown(err)
		return
	}
	if t.lease == nil {
		t.lease = &lease{startCache(ctx, kube.Leases.On(ctl.local).In(namespace), kube.Named(a.Name), t.wake), namespace}
	}
	at := objectKey{namespace, a.Name}
	err = t.lease.Wait(ctx)
	found := t.lease.Get(namespace, a.Name)
	var left time.Duration
	if found != nil && found.Spec.RenewTime != nil {
		left = time.Until(found.Spec.RenewTime.Add(leaseGrace))
	}
	switch {
	case left > 0: // the renewal was seen, so this holds even if the watch has broken
		r.set(conditionAvailable, metav1.ConditionTrue, reasonUpdated, fmt.Sprintf("The add-on renews Lease %s.", at))
		r.within(left)
	case err != nil:
		unknown(fmt.Errorf("read Lease %s: %w", at, withRBACHint(err, namespace)))
	case found == nil:
		r.set(conditionAvailable, metav1.ConditionUnknown, reasonNotFound, fmt.Sprintf("The cluster has no Lease %s.", at))
	default:
		r.set(conditionAvailable, metav1.ConditionFalse, reasonStopped,
			fmt.Sprintf("The add-on has not renewed Lease %s for 5 minutes.", at))
	}
}
