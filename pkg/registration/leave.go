package registration

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/readiness"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const errLeft = readiness.Waiting("the cluster has left its hub: `spokectl join` joins it again")

// leave stops all work while the cluster is leaving, and then returns errLeft.
// Only a new bootstrap kubeconfig ends that.
func (a *Agent) leave(ctx context.Context, current *credential, offered *bootstrap) error {
	switch {
	case current == nil && offered != nil && offered.digest == a.leftWith:
		return errLeft
	case current == nil || current.leaving == "":
		return nil
	case current.leaving == v1alpha1.LeavingStopped && offered.isNew(current) && offered.digest != a.leftWith:
		return a.markLeaving(ctx, "")
	}
	a.endRequest()
	if a.link != nil {
		a.link.stop()
		a.link = nil
	}
	if current.leaving == v1alpha1.LeavingStopped {
		return errLeft
	}
	if offered != nil {
		a.leftWith = offered.digest
	}
	if err := a.markLeaving(ctx, v1alpha1.LeavingStopped); err != nil {
		return err
	}
	return errLeft
}

func (a *Agent) markLeaving(ctx context.Context, value string) error {
	path := "/metadata/annotations/" + strings.ReplaceAll(v1alpha1.AnnotationLeaving, "/", "~1")
	secret, err := a.secrets.Patch(ctx, ocm.HubSecret, types.JSONPatchType, []kube.Operation{{Op: "replace", Path: path, Value: value}})
	if err != nil {
		return fmt.Errorf("write Secret %s: %w", ocm.HubSecret, err)
	}
	a.stored.Store(secret)
	return nil
}
