package stock

import (
	"crypto/md5"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/work/fields"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

// fieldManager is the field manager of a stock agent's creates and updates, for all of its works.
const fieldManager = "work-agent"

// HashAnnotation has a stock agent's hash of the manifest that it last applied
// under ignoreFields. It leaves OnSpokeChange fields alone while that hash matches.
const HashAnnotation = workv1.ManifestConfigSpecHashAnnotationKey

// OwnsFields reports whether a stock agent still owns fields of an object.
func OwnsFields(owners []fields.Owner) bool {
	return slices.ContainsFunc(owners, func(o fields.Owner) bool { return !o.Applied && o.Manager == fieldManager })
}

// FieldsPatch returns the JSON patch that passes a stock agent's fields to
// another field manager, or nil if there are none. That manager's next apply
// then removes the fields that are no longer declared.
func FieldsPatch(obj *unstructured.Unstructured, manager string) ([]byte, error) {
	return csaupgrade.UpgradeManagedFieldsPatch(obj, sets.New(fieldManager), manager)
}

// Hash returns the value of HashAnnotation for a manifest whose OnSpokePresent fields are given.
func Hash(manifest []byte, onSpokePresent []ignore.Path) string {
	var obj unstructured.Unstructured
	_ = utiljson.Unmarshal(manifest, &obj.Object) // the caller has parsed it before
	ignore.Remove(obj.Object, onSpokePresent)
	obj.SetUID("")
	dropNullTimestamps(obj.Object)
	return fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, &obj)))
}

func dropNullTimestamps(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			dropNullTimestamps(element)
		}
	case map[string]any:
		if metadata, ok := value["metadata"].(map[string]any); ok && metadata["creationTimestamp"] == nil {
			delete(metadata, "creationTimestamp")
		}
		for _, field := range value {
			dropNullTimestamps(field)
		}
	}
}
