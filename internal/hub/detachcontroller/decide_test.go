package detachcontroller

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/agentinfo"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestNext(t *testing.T) {
	deleted := metav1.Now()
	cluster := func(purgeAgo ...time.Duration) *clusterv1.ManagedCluster {
		c := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &deleted}}
		c.Spec.HubAcceptsClient = true
		for _, kind := range []string{clusterv1.ManagedClusterConditionHubAccepted, clusterv1.ManagedClusterConditionAvailable} {
			c.Status.Conditions = append(c.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue})
		}
		for _, ago := range purgeAgo {
			c.Annotations = map[string]string{v1alpha1.AnnotationPurge: deleted.Add(-ago).Format(time.RFC3339)}
		}
		return c
	}
	denied := cluster(time.Second)
	denied.Spec.HubAcceptsClient = false
	orphans := func(conditions string) string {
		return "metadata: {generation: 2, finalizers: [f]}\nspec: {deleteOption: {propagationPolicy: Orphan}}\nstatus: " +
			"{conditions: [" + conditions + "]}"
	}
	configured := func(strategy, conditions string) string {
		return strings.Replace(orphans(conditions), "spec: {",
			"spec: {manifestConfigs: [{updateStrategy: {type: "+strategy+"}}, {}], ", 1)
	}
	publishing := func(features ...agentinfo.Feature) *clusterv1.ManagedCluster {
		c, info := cluster(), agentinfo.Info{Features: features, FieldManager: "spokelet"}
		require.NoError(t, agentinfo.Publish(&c.Status, agentinfo.Registration, info, nil))
		return c
	}
	ours := publishing(agentinfo.OrphanOnDelete)
	// reported is a work that was applied before it was set to Orphan. A writer is a field manager and a second.
	reported := func(writers ...string) string {
		entries := "{manager: spokelet-hub, time: '2030-01-01T00:00:59Z'}"
		for _, writer := range writers {
			manager, second, _ := strings.Cut(writer, "@")
			entries += ", {manager: " + manager + ", subresource: status, time: '2030-01-01T00:00:0" + second + "Z'}"
		}
		work := orphans("{type: Applied, status: 'True', observedGeneration: 1}, {type: Ready, observedGeneration: 1}")
		return strings.Replace(work, "metadata: {", "metadata: {managedFields: ["+entries+"], ", 1)
	}
	const old, now = "{type: Applied, status: 'True', observedGeneration: 1, message: stock}", "{type: Applied, " +
		"status: 'True', observedGeneration: 2, message: stock}"
	for _, test := range []struct {
		work    string
		cluster *clusterv1.ManagedCluster
		want    step
	}{
		{"{}", cluster(), orphan},
		{"spec: {deleteOption: {propagationPolicy: SelectivelyOrphan}}", cluster(), orphan},
		{"{}", cluster(time.Second), remove},
		{"{}", cluster(time.Hour), orphan},
		{"{}", cluster(-time.Hour), orphan},
		{"metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}", cluster(), finish},
		{"spec: {deleteOption: {propagationPolicy: Orphan}}", cluster(), remove},
		// The mark of a work whose conditions could not be decoded.
		{"metadata: {selfLink: 'undecodable:status.conditions'}\nspec: {deleteOption: {propagationPolicy: Orphan}}", cluster(), confirm},
		{orphans(""), cluster(), confirm},
		{orphans(old), cluster(), confirm},
		{orphans(now), cluster(), remove},
		{orphans("{type: Applied, status: 'False', observedGeneration: 2}"), cluster(), confirm},
		{orphans(now + ", {type: Complete, status: 'True'}"), cluster(), confirm},
		{orphans(now + ", {type: Complete, status: 'False'}"), cluster(), confirm},
		{configured("ReadOnly", now), cluster(), confirm},
		{configured("CreateOnly", now), cluster(), remove},
		{configured("ReadOnly", now+", {type: Ready, observedGeneration: 2}"), cluster(), remove},
		{reported("spokelet@1"), ours, remove},
		{reported("work@1", "spokelet@2"), ours, remove},
		// The agent publishes nothing, or only its registering process does.
		{reported("spokelet@1"), cluster(), confirm},
		{reported("spokelet@1"), publishing(agentinfo.Tunnel), confirm},
		// Another work agent has taken the place of the one that published, or may have.
		{reported("spokelet@1", "work@2"), ours, confirm},
		{reported("work@1", "spokelet@1"), ours, confirm},
		{reported(), ours, confirm},
		{orphans("{type: Applied, status: 'False', observedGeneration: 2}, {type: Ready, observedGeneration: 2}"), cluster(), remove},
		{orphans(old + ", {type: Ready, observedGeneration: 2, reason: ConditionRulesAggregated}"), cluster(), confirm},
		// A stock agent has taken the place of ours.
		{orphans(old + ", {type: Ready, observedGeneration: 1}"), cluster(), confirm},
		{"{}", denied, orphan},
	} {
		var work worksummary.Work
		data, err := yaml.YAMLToJSON([]byte(test.work))
		require.NoError(t, err)
		require.NoError(t, kube.Unmarshal(data, &work), "as the hub's watch reads it")
		assert.Equal(t, test.want, next(&work, test.cluster), test.work)
	}
}
