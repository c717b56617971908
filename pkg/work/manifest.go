package work

import (
	"errors"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// manifest is a decoded manifest, on its way to the API server.
type manifest map[string]any

// serverSet is metadata that an exported object carries and a manifest cannot
// declare. An ownerReference would let Kubernetes delete past the agent's rules.
var serverSet = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink", "ownerReferences",
}

// declared returns the fields that an item declares.
func (r *run) declared(it *item) (manifest, error) {
	var m manifest
	if err := json.Unmarshal(r.raw(it), &m); err != nil {
		return nil, permanent{errors.New("the manifest is not a JSON object")}
	}
	metadata := m.metadata()
	for _, field := range serverSet {
		delete(metadata, field)
	}
	if !it.api.Namespaced {
		delete(metadata, "namespace")
	}
	if it.api.HasStatus {
		delete(m, "status")
	}
	for _, field := range []string{"labels", "annotations"} {
		values, _ := metadata[field].(map[string]any)
		// "key-" is how a stock agent is told to remove a key; here, not declaring it does.
		maps.DeleteFunc(values, func(key string, _ any) bool {
			return key == v1alpha1.LabelDelivered || strings.HasPrefix(key, v1alpha1.MarkerPrefix) || strings.HasSuffix(key, "-")
		})
	}
	if it.isSecret() {
		return m, foldStringData(m)
	}
	dropPlaceholders(it.GroupKind(), m)
	return m, nil
}

func (m manifest) metadata() map[string]any { return child(m, "metadata") }

// mark adds what ties the object to its works.
func (m manifest) mark(markers ...marker) manifest {
	child(m.metadata(), "labels")[v1alpha1.LabelDelivered] = "true"
	for _, each := range markers {
		child(m.metadata(), "annotations")[each.key] = each.value()
	}
	return m
}

// child returns the map under key, which it adds if need be.
func child(parent map[string]any, key string) map[string]any {
	found, ok := parent[key].(map[string]any)
	if !ok {
		found = map[string]any{}
		parent[key] = found
	}
	return found
}
