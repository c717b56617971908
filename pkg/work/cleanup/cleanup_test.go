package cleanup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func inventoryOf(work, agent, hub, record string, uids ...string) *workv1.AppliedManifestWork {
	inventory := &workv1.AppliedManifestWork{
		Spec: workv1.AppliedManifestWorkSpec{ManifestWorkName: work, AgentID: agent, HubHash: hub},
	}
	inventory.Annotations = map[string]string{v1alpha1.AnnotationRecord: record}
	for _, uid := range uids {
		inventory.Status.AppliedResources = append(inventory.Status.AppliedResources,
			workv1.AppliedManifestResourceMeta{UID: uid})
	}
	return inventory
}

func TestPurgeSparesWhatAnyHolderWouldLeave(t *testing.T) {
	all := []*workv1.AppliedManifestWork{
		inventoryOf("a", "me", "hub", `{"adopted": ["adopted", "disposable"], "disposable": ["disposable"]}`, "made",
			"adopted", "disposable", "orphaned", "foreign"),
		inventoryOf("b", "me", "earlier", `{"deleteOption": {"propagationPolicy": "Orphan"}}`, "orphaned"),
		inventoryOf("c", "other", "hub", "{}", "foreign"),
		inventoryOf("d", "stock", "hub", "", "unjudged"),
	}
	assert.Equal(t, []Count{{"a", 3, 2}, {"b", 1, 0}, {"d", 1, 0}},
		Cleanup{AgentID: "me", HubHash: "hub", Purge: true}.Preview(all))
	assert.Equal(t, []Count{{"a", 5, 0}, {"b", 1, 0}}, Cleanup{AgentID: "me"}.Preview(all))
}
