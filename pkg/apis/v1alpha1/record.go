package v1alpha1

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
)

// Record is what the agent must know of a work, beyond the stock inventory,
// after a crash or once the work has vanished. All but the lists of UIDs is stored
// before the objects that it speaks of are written.
type Record struct {
	// WorkUID and Generation name the latest spec that the agent began to apply.
	WorkUID    types.UID `json:"workUID"`
	Generation int64     `json:"generation"`
	// LastAddition is the time of the work's condition ObjectsAdded, as last seen.
	LastAddition metav1.Time `json:"lastAddition,omitzero"`
	// Restored says that the inventory still lists objects which a restore of
	// the hub took out of the work. Only earlier agents wrote it.
	Restored bool `json:"restored,omitempty"`
	// LeftOver marks an inventory of objects that a work left behind, and that only `spokectl prune` deletes.
	LeftOver bool `json:"leftOver,omitempty"`
	// Kinds lists, as Kind.group, where the work may have created objects.
	Kinds []string `json:"kinds,omitempty"`
	// Executor is the user that writes and deletes for the work, if not the agent.
	Executor     string               `json:"executor,omitempty"`
	DeleteOption *workv1.DeleteOption `json:"deleteOption,omitempty"`
	// Adopted lists the objects that existed before a work declared them.
	Adopted []types.UID `json:"adopted,omitempty"`
	// Copies lists those of Adopted that came with a work's annotation already on
	// them, as after a restore of the cluster. `spokectl prune` may delete them.
	Copies []types.UID `json:"copies,omitempty"`
	// Disposable lists the objects whose manifests have AnnotationDeleteAdopted.
	Disposable []types.UID `json:"disposable,omitempty"`
}

// RecordOf returns an inventory's record. Without a readable one, nothing
// shows that a work created the objects, so all count as adopted.
func RecordOf(inventory *workv1.AppliedManifestWork) Record {
	var record Record
	if json.Unmarshal([]byte(inventory.Annotations[AnnotationRecord]), &record) == nil {
		return record
	}
	record = Record{}
	for _, entry := range inventory.Status.AppliedResources {
		record.Adopted = append(record.Adopted, types.UID(entry.UID))
	}
	return record
}

// Orphans reports whether a deleteOption leaves the object on the cluster.
// A policy that is not understood deletes nothing.
func Orphans(option *workv1.DeleteOption, object workv1.ResourceIdentifier) bool {
	if option == nil || option.PropagationPolicy == "" || option.PropagationPolicy == workv1.DeletePropagationPolicyTypeForeground {
		return false
	}
	if option.PropagationPolicy != workv1.DeletePropagationPolicyTypeSelectivelyOrphan {
		return true
	}
	return option.SelectivelyOrphan != nil && slices.ContainsFunc(option.SelectivelyOrphan.OrphaningRules, func(rule workv1.OrphaningRule) bool {
		// A cluster-scoped object is the same whatever namespace a rule gives it.
		return rule.Group == object.Group && rule.Resource == object.Resource && rule.Name == object.Name &&
			(rule.Namespace == object.Namespace || object.Namespace == "")
	})
}
