package addon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// conditionKind is the type and the two reasons of the condition that reports on one kind of credential.
type conditionKind struct{ condition, good, bad string }

var (
	certificates = conditionKind{
		ocm.ConditionCertificateRotated, "ClientCertificateUpdated", "ClientCertificateUpdateFailed",
	}
	tokens = conditionKind{"TokenRefreshed", "AddonTokenRefreshed", "TokenCreationFailed"}
)

// report gathers what one pass over an add-on finds.
type report struct {
	conditions []metav1.Condition
	again      time.Duration
	errs       []error
}

func newReport(a *addOn) *report { return &report{conditions: slices.Clone(a.Status.Conditions)} }

func (r *report) set(kind string, status metav1.ConditionStatus, reason, message string) {
	// The schema limits a message's length, and an error may quote the hub's text.
	meta.SetStatusCondition(&r.conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: fmt.Sprintf("%.4000s", message),
	})
}

func (r *report) fail(err error) { r.errs = append(r.errs, err) }

// within asks for the add-on to be reconciled again after at most this delay.
func (r *report) within(delay time.Duration) {
	if delay = min(max(delay, time.Millisecond), clockCheck); r.again == 0 || delay < r.again {
		r.again = delay
	}
}

// syncCredentials renews the add-on's credentials and sets their conditions. If its present registrations
// are invalid, that is reported, and the credentials from before are still renewed.
func (ctl *controller) syncCredentials(ctx context.Context, t *addOnState, a *addOn, r *report, invalid error) {
	byName := func(p, q objectKey) int { return strings.Compare(p.String(), q.String()) }
	keys := slices.SortedFunc(maps.Keys(t.credentials), byName)
	for _, kind := range []conditionKind{certificates, tokens} {
		var good []string
		var errs []error
		if kind == certificates && invalid != nil {
			errs = append(errs, invalid)
		}
		waiting := false
		for _, at := range keys {
			c := t.credentials[at]
			if (c.driver == driverToken) != (kind == tokens) {
				continue
			}
			switch current, err := c.sync(ctx, a); {
			case errors.Is(err, errInProgress):
				waiting = true
				r.within(time.Second)
			case err != nil:
				errs = append(errs, err)
			default:
				good = append(good, fmt.Sprintf("Secret %s is good until %s.", at, current.expiry.UTC().Format(time.RFC3339)))
				r.within(time.Until(current.due))
			}
		}
		switch err := errors.Join(errs...); {
		case err != nil:
			r.set(kind.condition, metav1.ConditionFalse, kind.bad, err.Error())
			r.fail(err)
		case waiting:
		case len(good) > 0:
			r.set(kind.condition, metav1.ConditionTrue, kind.good, strings.Join(good, " "))
		default:
			meta.RemoveStatusCondition(&r.conditions, kind.condition)
		}
	}
}

// driverPatch returns the patch that tells the hub each registration's driver, and a token's
// user. An add-on's manager waits for these before it grants any rights.
func (a *addOn) driverPatch(cluster string) (ops []kube.Operation) {
	add := func(path string, value any) { ops = append(ops, kube.Operation{Op: "add", Path: path, Value: value}) }
	for i, e := range a.Status.Registrations {
		d, path := a.desiredCredential(e, cluster), fmt.Sprint("/status/registrations/", i)
		switch {
		case e.Type == typeKubeClient:
			want := kubeClient{Driver: d.driver, Subject: e.KubeClient.Subject}
			if d.driver == driverToken {
				want.Subject = d.subject
			}
			if !reflect.DeepEqual(want, e.KubeClient) {
				add(path+"/kubeClient", want)
			}
		case d.driver == driverCSR && a.Status.KubeClientDriver == "":
			add("/status/kubeClientDriver", d.driver)
		case d.driver == driverToken && !reflect.DeepEqual(d.subject, e.Subject):
			add(path+"/subject", d.subject)
		}
	}
	return ops
}

// publish writes to the add-on's status what has changed.
func (ctl *controller) publish(ctx context.Context, t *addOnState, a *addOn, r *report) error {
	var ops []kube.Operation
	if !t.noDriverField && len(a.Status.Registrations) <= maxRegistrations {
		ops = a.driverPatch(ctl.cluster())
	}
	changed := !slices.Equal(r.conditions, a.Status.Conditions)
	if len(ops) == 0 && !changed {
		return nil
	}
	if !t.statusLimiter.Allow() {
		r.within(statusPeriod)
		return nil
	}
	var err error
	if len(ops) > 0 {
		if a, err = ctl.patch(ctx, a, types.JSONPatchType, append(kube.AtVersion(a.ResourceVersion), ops...)); err != nil {
			return err
		}
		t.noDriverField = len(a.driverPatch(ctl.cluster())) > 0
	}
	if changed {
		var patch struct {
			Metadata kube.Meta `json:"metadata"`
			Status   struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		patch.Metadata = kube.Meta{Namespace: a.Namespace, Name: a.Name, ResourceVersion: a.ResourceVersion}
		patch.Status.Conditions = r.conditions
		_, err = ctl.patch(ctx, a, types.MergePatchType, patch)
	}
	return err
}

func (ctl *controller) patch(ctx context.Context, a *addOn, kind types.PatchType, patch any) (*addOn, error) {
	next, err := ctl.api.Patch(ctx, a.Name, kind, patch, "status")
	if err != nil {
		return nil, fmt.Errorf("write the add-on's status: %w", err)
	}
	return ctl.addOns.Store(next), nil
}
