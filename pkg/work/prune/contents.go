package prune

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

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/object"
)

// contentsRecheck is how soon a Namespace or CRD is listed again while its contents are being deleted.
const contentsRecheck = 500 * time.Millisecond

// Every namespace gets these by itself, and nobody would miss them.
var (
	ignoredResources = []string{
		"events.", "events.events.k8s.io", "endpoints.", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io",
	}
	ignoredObjects = []string{
		"serviceaccounts/default", "configmaps/kube-root-ca.crt",
		"configmaps/openshift-service-ca.crt", "configmaps/istio-ca-root-cert",
	}
)

// contents says what deleting a Namespace or CRD would take with it. The zero value says nothing that matters.
type contents struct {
	// foreign names an object that is not this work's to delete.
	foreign string
	// beingDeleted says that there are only objects of other works that are being deleted, which is worth waiting for.
	beingDeleted bool
}

// contentsOf lists what is in a Namespace, or of a CRD. If its manifest has
// delete-adopted, only other works' objects count. The agent lists as itself,
// because an executor need not have that right.
func (p *Pruner) contentsOf(ctx context.Context, scope inventory.Entry) (contents, error) {
	apis, namespace, err := p.resourcesIn(ctx, scope.ID)
	switch {
	case errors.Is(err, kube.ErrUnserved) && scope.DeleteAdopted:
		return contents{}, nil
	case errors.Is(err, kube.ErrUnserved):
		return contents{foreign: "whatever is stored, since it serves no version to list"}, nil
	case err != nil:
		return contents{}, fmt.Errorf("see whether it is empty: %w", err)
	}
	type list struct {
		api   kube.API
		items []*metav1.PartialObjectMetadata
		err   error
	}
	var lists []*list
	for _, api := range apis {
		lists = append(lists, &list{api: api})
	}
	_ = reconcile.ForEach(lists, func(l *list) error {
		l.items, l.err = p.view.Metadata(l.api, namespace).List(ctx, kube.Selector{})
		return nil
	})

	var found contents
	for _, l := range lists {
		if forbidden := apierrors.IsForbidden(l.err); forbidden && !scope.DeleteAdopted {
			return contents{foreign: l.api.Resource + ", for all the agent can tell without the right to list them"}, nil
		} else if l.err != nil && !forbidden && !apierrors.IsNotFound(l.err) {
			return contents{}, fmt.Errorf("see whether it holds %s: %w", l.api.Resource, l.err)
		}
		for _, obj := range l.items {
			switch listings := p.inventory.Store.Listings(obj.UID); {
			case obj.DeletionTimestamp != nil:
			case len(listings) > 0 && !slices.ContainsFunc(listings, p.keeps):
				found.beingDeleted = true
			case len(listings) > 0, !scope.DeleteAdopted && (namespace == "" || !p.belongsToNamespace(ctx, l.api, obj)):
				return contents{foreign: object.IDOf(l.api, obj.Namespace, obj.Name).String()}, nil
			}
		}
	}
	return found, nil
}

// resourcesIn returns the resources that a Namespace or CRD can contain, and the namespace to list them in.
func (p *Pruner) resourcesIn(ctx context.Context, scope object.ID) (apis []kube.API, namespace string, err error) {
	if scope.Group == object.CRDGroup {
		resource, group, _ := strings.Cut(scope.Name, ".")
		api, err := p.view.Discovery.Resource(ctx, group, "", resource)
		return []kube.API{api}, "", err
	}
	apis, err = p.view.Discovery.All(ctx, time.Second)
	return slices.DeleteFunc(apis, func(api kube.API) bool {
		return !api.Namespaced || !api.Stored || slices.Contains(ignoredResources, api.Resource+"."+api.Group)
	}), scope.Name, err
}

// keeps reports whether an inventory will go on listing its object. This work's
// own does, since all that the work prunes is gone before its Namespaces are.
func (p *Pruner) keeps(listing inventory.Listing) bool {
	return listing.Inventory == p.inventory.Name || !p.works.Deleting(listing.Inventory)
}

// belongsToNamespace reports whether an object needs no protection of its own.
// That is so if it came with the namespace, or if each of its owners is gone or
// is in the namespace too, where that owner is judged instead.
func (p *Pruner) belongsToNamespace(ctx context.Context, api kube.API, obj *metav1.PartialObjectMetadata) bool {
	isToken := obj.Annotations[corev1.ServiceAccountNameKey] != ""
	if api.Group == "" && (isToken || slices.Contains(ignoredObjects, api.Resource+"/"+obj.Name)) {
		return true
	}
	livesOutside := func(ref metav1.OwnerReference) bool {
		owner, err := p.view.Discovery.Kind(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, "", ref.Kind)
		if err != nil || owner.Namespaced {
			return err != nil && !errors.Is(err, kube.ErrUnserved)
		}
		_, err = p.view.Metadata(owner, "").Get(ctx, ref.Name)
		return !apierrors.IsNotFound(err)
	}
	return len(obj.OwnerReferences) > 0 && !slices.ContainsFunc(obj.OwnerReferences, livesOutside)
}
