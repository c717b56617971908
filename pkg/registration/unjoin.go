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

const errUnjoined = readiness.Waiting("the cluster has left its hub: `spokectl join` joins it again")

// stopIfUnjoining stops the hub connection if `spokectl unjoin` has asked for that, and then
// returns errUnjoined. Only a new bootstrap kubeconfig starts the agent again.
func (a *Agent) stopIfUnjoining(ctx context.Context, current *credential, bootstrap *bootstrapConfig) error {
	switch {
	case current == nil && bootstrap != nil && bootstrap.digest == a.unjoinedWith:
		return errUnjoined
	case current == nil || current.leaving == "":
		return nil
	case current.leaving == v1alpha1.LeavingStopped && bootstrap.isNew(current) && bootstrap.digest != a.unjoinedWith:
		return a.markLeaving(ctx, "")
	}
	a.endRequest()
	if a.conn != nil {
		a.conn.stop()
		a.conn = nil
	}
	if current.leaving == v1alpha1.LeavingStopped {
		return errUnjoined
	}
	if bootstrap != nil {
		a.unjoinedWith = bootstrap.digest
	}
	if err := a.markLeaving(ctx, v1alpha1.LeavingStopped); err != nil {
		return err
	}
	return errUnjoined
}

func (a *Agent) markLeaving(ctx context.Context, value string) error {
	path := "/metadata/annotations/" + strings.ReplaceAll(v1alpha1.AnnotationLeaving, "/", "~1")
	patch := []kube.Operation{{Op: "replace", Path: path, Value: value}}
	secret, err := a.secrets.Patch(ctx, ocm.HubSecret, types.JSONPatchType, patch)
	if err != nil {
		return fmt.Errorf("write Secret %s: %w", ocm.HubSecret, err)
	}
	a.stored.Store(secret)
	return nil
}
