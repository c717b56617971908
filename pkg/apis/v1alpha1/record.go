package v1alpha1

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
)

// Record is what the agent must know of a work, beyond the stock inventory,
// after a crash or once the work has vanished. All but Adopted is stored
// before the objects that it speaks of are written.
type Record struct {
	// WorkUID and Generation name the latest spec that the agent began to apply.
	WorkUID    types.UID `json:"workUID"`
	Generation int64     `json:"generation"`
	// Kinds lists, as Kind.group, where the work may have created objects.
	Kinds []string `json:"kinds,omitempty"`
	// Executor is the user that writes and deletes for the work, if not the agent.
	Executor     string               `json:"executor,omitempty"`
	DeleteOption *workv1.DeleteOption `json:"deleteOption,omitempty"`
	// Adopted lists the objects that existed before a work declared them.
	Adopted []types.UID `json:"adopted,omitempty"`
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
