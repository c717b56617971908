package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokelet/spokelet/internal/kube"
)

// What every namespace gathers by itself, and nobody would miss.
var (
	bookkeeping = []string{"events.", "events.events.k8s.io", "endpoints.", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io"}
	furniture   = []string{
		"serviceaccounts/default", "configmaps/kube-root-ca.crt", "configmaps/openshift-service-ca.crt", "configmaps/istio-ca-root-cert",
	}
)

// occupant names something that deleting a Namespace or CRD would take along,
// though it is not the work's to delete. leaving says instead that all such
// objects belong to works that are being deleted, and are worth waiting for.
//
// The agent looks under its own identity: an executor need not be able to list.
func (r *run) occupant(ctx context.Context, container departure) (occupant string, leaving bool, err error) {
	apis, namespace, err := r.contents(ctx, container)
	if errors.Is(err, kube.ErrUnserved) {
		if container.disposable {
			return "", false, nil
		}
		return "whatever is stored, since it serves no version to list", false, nil
	} else if err != nil {
		return "", false, fmt.Errorf("see whether it is empty: %w", err)
	}
	type listing struct {
		api   kube.API
		items []*metav1.PartialObjectMetadata
		err   error
	}
	var listings []*listing
	for _, api := range apis {
		listings = append(listings, &listing{api: api})
	}
	together(listings, func(l *listing) {
		l.items, l.err = kube.Metadata(kube.Typed[*observed](l.api)).On(r.local).In(namespace).List(ctx, kube.Selector{})
	})
	for _, l := range listings {
		api := l.api
		if forbidden := apierrors.IsForbidden(l.err); forbidden && !container.disposable {
			return api.Resource + ", for all the agent can tell without the right to list them", false, nil
		} else if l.err != nil && !forbidden && !apierrors.IsNotFound(l.err) {
			return "", false, fmt.Errorf("see whether it holds %s: %w", api.Resource, l.err)
		}
		for _, obj := range l.items {
			holders := r.ledger.holders(obj.UID)
			switch {
			case obj.DeletionTimestamp != nil:
			case len(holders) > 0 && !slices.ContainsFunc(holders, r.stays):
				leaving = true
			case len(holders) > 0, !container.disposable && (namespace == "" || !r.incidental(ctx, api, obj)):
				return objectID{api.Group, api.Resource, obj.Namespace, obj.Name}.String(), false, nil
			}
		}
	}
	return "", leaving, nil
}

// contents returns the resources that a container may hold, and in which namespace.
func (r *run) contents(ctx context.Context, container departure) (apis []kube.API, namespace string, err error) {
	if container.group == crdGroup {
		resource, group, _ := strings.Cut(container.name, ".")
		api, err := r.discovery.Resource(ctx, group, "", resource)
		return []kube.API{api}, "", err
	}
	apis, err = r.discovery.All(ctx, time.Second)
	return slices.DeleteFunc(apis, func(api kube.API) bool {
		return !api.Namespaced || !api.Stored || slices.Contains(bookkeeping, api.Resource+"."+api.Group)
	}), container.name, err
}

// stays reports whether a holder will keep its object.
func (r *run) stays(h holder) bool {
	d, _ := r.desires.get(h.inventory)
	return d == nil || !d.deleting || h.inventory == r.key
}

// incidental reports an object that came with the namespace, or whose owners
// are all gone or in the namespace too, where they speak for it.
func (r *run) incidental(ctx context.Context, api kube.API, obj *metav1.PartialObjectMetadata) bool {
	if api.Group == "" && (slices.Contains(furniture, api.Resource+"/"+obj.Name) || obj.Annotations[corev1.ServiceAccountNameKey] != "") {
		return true
	}
	return len(obj.OwnerReferences) > 0 && !slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool {
		owner, err := r.discovery.Kind(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, "", ref.Kind)
		if err != nil || owner.Namespaced {
			return err != nil && !errors.Is(err, kube.ErrUnserved)
		}
		_, err = kube.Metadata(kube.Typed[*observed](owner)).On(r.local).Get(ctx, ref.Name)
		return !apierrors.IsNotFound(err)
	})
}
