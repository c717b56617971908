package detach

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

func TestOnlyAPurgeWithAnAgentDeletesObjects(t *testing.T) {
	cluster := func(accepted bool, available metav1.ConditionStatus) *clusterv1.ManagedCluster {
		c := &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: accepted}}
		c.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionAvailable, Status: available}}
		return c
	}
	purge := Options{Purge: true}
	for name, test := range map[string]struct {
		plan Plan
		want Outcome
	}{
		"no purge":         {Plan{Cluster: cluster(true, metav1.ConditionTrue)}, ObjectsStay},
		"purge":            {Plan{Options: purge, Cluster: cluster(true, metav1.ConditionTrue)}, ObjectsPurged},
		"unavailable":      {Plan{Options: purge, Cluster: cluster(true, metav1.ConditionUnknown)}, NoAgentToPurge},
		"denied":           {Plan{Options: purge, Cluster: cluster(false, metav1.ConditionTrue)}, NoAgentToPurge},
		"detached earlier": {Plan{Options: purge}, ObjectsStay},
	} {
		assert.Equal(t, test.want, test.plan.Outcome(), name)
	}
}
