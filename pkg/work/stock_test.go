package work

import (
	"crypto/md5"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

func TestStockHash(t *testing.T) {
	const manifest = `{"kind": "Thing", "metadata": {"name": "a", "uid": "u"}, "spec": {"replicas": 2, "size": 10000000, "templates": [{"metadata": {"creationTimestamp": null}}]}}`
	want := md5.Sum([]byte("&{map[kind:Thing metadata:map[name:a] spec:map[size:10000000 templates:[map[metadata:map[]]]]]}"))
	assert.Equal(t, fmt.Sprintf("%x", want), stockHash([]byte(manifest), []ignore.Path{{{Key: "spec", Index: -1}, {Key: "replicas", Index: -1}}}))
}

func inventoryOf(work, agent, hub, record string, uids ...string) *workv1.AppliedManifestWork {
	inventory := &workv1.AppliedManifestWork{Spec: workv1.AppliedManifestWorkSpec{ManifestWorkName: work, AgentID: agent, HubHash: hub}}
	inventory.Annotations = map[string]string{v1alpha1.AnnotationRecord: record}
	for _, uid := range uids {
		inventory.Status.AppliedResources = append(inventory.Status.AppliedResources, workv1.AppliedManifestResourceMeta{UID: uid})
	}
	return inventory
}

func TestLeftByStock(t *testing.T) {
	assert.True(t, LeftByStock(inventoryOf("w", "any", "hub", ""), "hub"))
	assert.False(t, LeftByStock(inventoryOf("w", "any", "other", ""), "hub"))
	assert.False(t, LeftByStock(inventoryOf("w", "any", "", ""), ""), "the hub is unknown")
	assert.False(t, LeftByStock(inventoryOf("w", "any", "hub", "{}"), "hub"), "another of our agents")
	marked := withAnnotation(inventoryOf("w", "any", "earlier", "{}"), v1alpha1.AnnotationFromStock, "hub")
	assert.True(t, LeftByStock(marked, "hub"))
	assert.False(t, LeftByStock(marked, "earlier"))
}

func TestPurgeSparesWhatAnyHolderWouldLeave(t *testing.T) {
	all := []*workv1.AppliedManifestWork{
		inventoryOf("a", "me", "hub", `{"adopted": ["adopted", "disposable"], "disposable": ["disposable"]}`, "made", "adopted", "disposable", "orphaned", "foreign"),
		inventoryOf("b", "me", "earlier", `{"deleteOption": {"propagationPolicy": "Orphan"}}`, "orphaned"),
		inventoryOf("c", "other", "hub", "{}", "foreign"),
		inventoryOf("d", "stock", "hub", "", "unjudged"),
	}
	assert.Equal(t, []Fate{{"a", 3, 2}, {"b", 1, 0}, {"d", 1, 0}}, Leaving{AgentID: "me", HubHash: "hub", Purge: true}.Plan(all))
	assert.Equal(t, []Fate{{"a", 5, 0}, {"b", 1, 0}}, Leaving{AgentID: "me"}.Plan(all))
}
