package detachcontroller

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/platform/kube"
)

// A list of one empty entry is how Kubernetes is asked to clear managedFields.
const clearManagedFieldsPatch = `{"metadata": {"managedFields": [{}]}}`

// writeOrShrink calls write. If an agent has made the work too large to be written, it shrinks the work and
// tries again. The agent must have lost its rights, or it could fill the work again.
func writeOrShrink(
	ctx context.Context, client *kube.Client, work *worksummary.Work, write func(*worksummary.Work) error,
) error {
	err := write(work)
	// Older stock agents delete an object that the work's status stops listing, and their watch
	// keeps running after they lose their rights. So the list of objects is dropped only if nothing
	// else is enough. A stock agent never writes a list that large.
	for _, keepList := range []bool{true, false} {
		if !tooLarge(err) {
			break
		}
		var shrunk *worksummary.Work
		if shrunk, err = shrink(ctx, client, work, keepList); err == nil {
			err = write(shrunk)
		}
	}
	return ignoreNotFound(err)
}

// shrink drops what an agent can write in a work, except for the list of its objects if keepList is set.
func shrink(
	ctx context.Context, client *kube.Client, work *worksummary.Work, keepList bool,
) (*worksummary.Work, error) {
	// With this condition, the work is never taken for one that is safe to delete because no agent took it up.
	status := workv1.ManifestWorkStatus{Conditions: []metav1.Condition{{
		Type: workv1.WorkApplied, Status: metav1.ConditionUnknown, LastTransitionTime: metav1.Now(),
		Reason: "StatusTooLarge", Message: "The hub dropped the agent's report, which made this work too large to write.",
	}}}
	if keepList {
		whole, err := kube.ManifestWorks.On(client).In(work.Namespace).Get(ctx, work.Name)
		if err != nil {
			return nil, fmt.Errorf("read the work, which is too large to write: %w", err)
		}
		for _, manifest := range whole.Status.ResourceStatus.Manifests {
			status.ResourceStatus.Manifests = append(status.ResourceStatus.Manifests,
				workv1.ManifestCondition{ResourceMeta: manifest.ResourceMeta, Conditions: []metav1.Condition{}})
		}
	}
	api := worksummary.Type.On(client).In(work.Namespace)
	replace := []kube.Operation{{Op: "add", Path: "/status", Value: status}}
	if _, err := api.Patch(ctx, work.Name, types.JSONPatchType, replace, "status"); err != nil {
		return nil, fmt.Errorf("shrink the work's status: %w", err)
	}
	return api.Patch(ctx, work.Name, types.MergePatchType, json.RawMessage(clearManagedFieldsPatch))
}

// tooLarge reports whether etcd refused an object for its size. The API server
// passes on the errors of etcd and of its client with nothing but their text.
func tooLarge(err error) bool {
	return err != nil && (apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "etcdserver: request is too large") ||
		strings.Contains(err.Error(), "trying to send message larger than max"))
}
