package kube

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// DryRunApply returns what Apply would store. Unlike a create, an
// apply is not held back for two seconds while the resource's CRD is new.
func (r Resource[T]) DryRunApply(ctx context.Context, name string, config any, opts ApplyOptions) (T, error) {
	req := r.request(http.MethodPatch).Name(name).SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).
		Param("fieldManager", opts.FieldManager).Param("dryRun", metav1.DryRunAll)
	if opts.Force {
		req.Param("force", "true")
	}
	return r.sendJSON(ctx, req, config)
}
