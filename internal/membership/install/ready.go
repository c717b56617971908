package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// probeName is a name that no cluster can have, because the admission policy reserves the prefix "kube-".
const probeName = "kube-spokelet-probe"

var (
	crds = kube.Type[*apiextensionsv1.CustomResourceDefinition]{
		Group: apiextensionsv1.GroupName, Version: "v1",
		Kind: "CustomResourceDefinition", Resource: "customresourcedefinitions",
	}
	accessReviews = kube.Type[*authorizationv1.SubjectAccessReview]{
		Group: authorizationv1.GroupName, Version: "v1", Kind: "SubjectAccessReview", Resource: "subjectaccessreviews",
	}
)

// A readyCheck asks whether a write has taken effect inside the API server. No watch
// shows that, so it is polled. If the write has not, missing says what is still lacking.
type readyCheck func(context.Context, *kube.Client) (missing string, err error)

// await repeats the check until it passes. A nil check has passed.
func (c readyCheck) await(ctx context.Context, client *kube.Client) error {
	if c == nil {
		return nil
	}
	backoff := retry.Backoff{Max: 40 * time.Millisecond}
	for last := ""; ; {
		missing, err := c(ctx, client)
		switch {
		case last != "" && errors.Is(ctx.Err(), context.DeadlineExceeded):
			return fmt.Errorf("timed out: %s", last)
		case err != nil || missing == "":
			return err
		}
		last = missing
		retry.Sleep(ctx, backoff.Next())
	}
}

// served checks that a CRD is established. It also gets one object, which makes the API server start its watch
// cache for the resource. Otherwise the first list would find that cache empty, and be delayed by a second.
func served(name string) readyCheck {
	return func(ctx context.Context, client *kube.Client) (string, error) {
		missing := fmt.Sprintf("CRD %s is not served: see `kubectl describe crd %[1]s`", name)
		crd, err := crds.On(client).Get(ctx, name)
		if err != nil || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
			return missing, err
		}
		objects := kube.Type[*metav1.PartialObjectMetadata]{
			Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Resource: crd.Spec.Names.Plural,
		}.On(client)
		if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
			objects = objects.In(metav1.NamespaceDefault)
		}
		switch _, err := objects.Get(ctx, probeName); {
		case explain.Unserved(err):
			return missing, nil
		case apierrors.IsNotFound(err):
			return "", nil
		default:
			return "", err
		}
	}
}

// policiesEnforced checks that the admission policies are active. It applies, as a
// dry run, a ManagedCluster whose name nothing but a policy would reject.
func policiesEnforced(ctx context.Context, client *kube.Client) (string, error) {
	clusters := kube.ManagedClusters.On(client)
	probe := metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusters.Group + "/" + clusters.Version, Kind: clusters.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: probeName},
	}
	switch _, err := clusters.DryRunApply(ctx, probeName, probe, kube.ApplyOptions{FieldManager: fieldManager}); {
	case apierrors.IsInvalid(err):
		return "", nil
	case err == nil, apierrors.IsNotFound(err):
		return "the hub does not enforce admission policies: " +
			"enable its API server's ValidatingAdmissionPolicy plugin", nil
	default:
		return "", fmt.Errorf("probe the admission policy: %w", err)
	}
}

// bootstrapAuthorized checks that the authorizer has loaded the rights of join tokens.
// Otherwise a `join` right after `init` could be refused.
func bootstrapAuthorized(ctx context.Context, client *kube.Client) (string, error) {
	const user = ocm.BootstrapUser
	review, err := accessReviews.On(client).Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "create", Group: kube.ManagedClusters.Group, Resource: kube.ManagedClusters.Resource,
		}},
	})
	if err != nil || review.Status.Allowed {
		return "", err
	}
	return user + " may not create ManagedClusters: " +
		"delete the ClusterRole open-cluster-management:bootstrap and its binding, and run this again", nil
}
