package kube

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// DryRunApply asks whether the server would apply config. Unlike a create, an
// apply is not held back for two seconds while the resource's CRD is new.
func (r Resource[T]) DryRunApply(ctx context.Context, name string, config any, opts ApplyOptions) error {
	req := r.request(http.MethodPatch).Name(name).SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).
		Param("fieldManager", opts.FieldManager).Param("dryRun", metav1.DryRunAll)
	if opts.Force {
		req.Param("force", "true")
	}
	_, err := r.sendJSON(ctx, req, config)
	return err
}
