package work

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// predecessors returns the inventories of works of this name from other hub addresses.
func (r *run) predecessors() []string {
	return slices.DeleteFunc(r.ledger.marking(markerKey(r.name)), func(other string) bool { return other == r.key })
}

// inherit gives a work all that the very same work held under another address.
// One that only shares its name gets just the objects that it declares.
func (r *run) inherit() {
	if r.inherited {
		return
	}
	r.inherited = true
	for _, other := range r.predecessors() {
		if stored := r.inventories.Get("", other); stored == nil || v1alpha1.RecordOf(stored).WorkUID != r.work.UID {
			continue
		}
		r.ledger.open(r.key, markerKey(r.name), nil)
		for _, e := range r.ledger.list(other) {
			if _, held := r.ledger.get(r.key, e.objectID); !held {
				r.ledger.put(r.key, e)
			}
		}
	}
}

// takeOver relieves the predecessors of the objects that the work now holds itself.
func (r *run) takeOver() {
	for _, other := range r.predecessors() {
		for _, e := range r.ledger.list(other) {
			if _, held := r.ledger.get(r.key, e.objectID); held {
				r.ledger.drop(other, e.objectID)
				r.loop.Add(other)
			}
		}
	}
}

// disown removes the ownerReferences that a stock agent gave an inventory's
// objects, through which Kubernetes would delete them along with it.
func (r *run) disown(ctx context.Context, stored *workv1.AppliedManifestWork) error {
	if stored.Annotations[v1alpha1.AnnotationRecord] != "" && stored.Spec.AgentID == r.opts.AgentID {
		return nil
	}
	candidates := entriesOf(stored)
	for _, it := range r.items {
		if _, listed := r.ledger.get(r.key, it.id); it.resolved() && !listed {
			candidates = append(candidates, entry{objectID: it.id, version: it.api.Version})
		}
	}
	errs := make(chan error, len(candidates))
	together(candidates, func(e entry) {
		if err := r.dropOwner(ctx, e, stored.UID); err != nil && !apierrors.IsNotFound(err) && !errors.Is(err, kube.ErrUnserved) {
			errs <- fmt.Errorf("remove the stock agent's ownerReference from %s: %w", e, err)
		}
	})
	close(errs)
	return <-errs
}

func (r *run) dropOwner(ctx context.Context, e entry, owner types.UID) error {
	api, err := r.discovery.Resource(ctx, e.group, e.version, e.resource)
	if err != nil {
		return err
	}
	resource := kube.Metadata(kube.Typed[*observed](api)).On(r.local).In(e.namespace)
	obj, err := resource.Get(ctx, e.name)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner }); i >= 0 {
		remove := kube.Operation{Op: "remove", Path: fmt.Sprint("/metadata/ownerReferences/", i)}
		_, err = resource.Patch(ctx, e.name, types.JSONPatchType, append(kube.AtVersion(obj.ResourceVersion), remove))
	}
	if e.group == "" && e.resource == "secrets" {
		return withoutValues(err)
	}
	return err
}
