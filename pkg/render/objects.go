package render

import (
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/pkg/bundle"
)

const (
	// deleteAnnotation, set to "true", lets an object go that would be kept for its kind.
	deleteAnnotation = "spokelet.io/delete"
	policyAnnotation = "helm.sh/resource-policy"
)

// finish makes objects fit for delivery. place gives the namespace of each one that needs one.
func finish(objects []*unstructured.Unstructured, place func(*unstructured.Unstructured) (string, error)) ([]bundle.Object, error) {
	defined := definitionsIn(objects)
	seen := sets.New[string]()
	finished := make([]bundle.Object, len(objects))
	for i, obj := range objects {
		kind := kindOf(obj)
		var namespace string
		var err error
		if defined.namespaced(kind) {
			if namespace, err = place(obj); err != nil {
				return nil, err
			}
		}
		obj.SetNamespace(namespace)
		id := kind.String() + " " + path.Join(namespace, obj.GetName())
		if seen.Has(id) {
			return nil, fmt.Errorf("%s is in the input twice: remove one", id)
		}
		seen.Insert(id)
		finished[i] = bundle.Object{
			Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: obj.GetName(),
			Resource: defined.resource(kind), Keep: keeps(obj),
		}
		if finished[i].Manifest, err = json.Marshal(obj.Object); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	return finished, nil
}

func keeps(obj *unstructured.Unstructured) bool {
	if strings.EqualFold(strings.TrimSpace(annotation(obj, policyAnnotation)), "keep") {
		return true
	}
	kind := kindOf(obj)
	return (kind == namespaceKind || kind == crdKind || kind == claimKind) && annotation(obj, deleteAnnotation) != "true"
}
