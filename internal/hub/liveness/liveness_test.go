package liveness

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

func cluster(available metav1.ConditionStatus, taints ...clusterv1.Taint) *clusterv1.ManagedCluster {
	c := &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{Taints: taints}}
	if available != "" {
		c.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionAvailable, Status: available}}
	}
	return c
}

func TestTaints(t *testing.T) {
	then, now := metav1.Unix(1, 0), metav1.Unix(2, 0)
	taint := func(key string, added metav1.Time) clusterv1.Taint {
		return clusterv1.Taint{Key: key, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: added}
	}
	const unreachable, unavailable = clusterv1.ManagedClusterTaintUnreachable, clusterv1.ManagedClusterTaintUnavailable
	type list = []clusterv1.Taint
	theirs := taint("theirs", then)
	for name, test := range map[string]struct {
		cluster *clusterv1.ManagedCluster
		want    list
		changed bool
	}{
		"never reported":   {cluster(""), list{taint(unreachable, now)}, true},
		"still unknown":    {cluster("Unknown", taint(unreachable, then)), list{taint(unreachable, then)}, false},
		"unknown to false": {cluster("False", taint(unreachable, then), theirs), list{theirs, taint(unavailable, now)}, true},
		"recovered":        {cluster("True", taint(unavailable, then), taint(unreachable, then)), list{}, true},
		"available":        {cluster("True", theirs), list{theirs}, false},
	} {
		before := test.cluster.DeepCopy()
		got, changed := taints(test.cluster, now)
		assert.Equal(t, test.want, got, name)
		assert.Equal(t, test.changed, changed, name)
		assert.Equal(t, before, test.cluster, "%s: a cached object changed", name)
	}
}

func TestGrace(t *testing.T) {
	of := func(seconds int32) time.Duration {
		return graceOf(&clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{LeaseDurationSeconds: seconds}})
	}
	assert.Equal(t, 5*time.Minute, of(0))
	assert.Equal(t, 5*time.Minute, of(-1))
	assert.Equal(t, 10*time.Second, of(2))
	assert.Greater(t, of(math.MaxInt32), 100*365*24*time.Hour)
}

func TestRestartsGrace(t *testing.T) {
	accepted, shorter := cluster("True"), cluster("True")
	accepted.Spec.HubAcceptsClient, shorter.Spec.LeaseDurationSeconds = true, 1
	assert.True(t, restartsGrace(cluster("True"), accepted))
	assert.True(t, restartsGrace(cluster("True"), shorter))
	assert.True(t, restartsGrace(cluster("Unknown"), cluster("True")))
	assert.False(t, restartsGrace(accepted, cluster("True")))
	assert.False(t, restartsGrace(cluster("True"), cluster("False")))
}

func TestSilenceIsOnlyWhatTheHubCouldHear(t *testing.T) {
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d) }
	c := &controller{
		contacts: map[string]contact{"east": {graceStart: ago(3 * time.Hour)}}, watchStart: ago(5 * time.Hour),
	}
	assert.Equal(t, 3*time.Hour, c.silence("east").Round(time.Hour))
	assert.Zero(t, c.silence("west"))
	c.watchStart = ago(time.Hour)
	assert.Equal(t, time.Hour, c.silence("east").Round(time.Hour))
	c.watchDown = true
	assert.Zero(t, c.silence("east"))
}

func TestGraceStartsWithTheRights(t *testing.T) {
	accepted := &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true}}
	served := accepted.DeepCopy()
	served.Status.Conditions = []metav1.Condition{
		{Type: clusterv1.ManagedClusterConditionHubAccepted, Status: metav1.ConditionTrue},
	}
	assert.False(t, granted(accepted))
	assert.True(t, restartsGrace(accepted, served))
	assert.False(t, restartsGrace(served, served))
}

func TestReprieveWhileAFleetReturns(t *testing.T) {
	const grace = 5 * time.Minute
	restart, usual := time.Now().Add(-grace), cluster("True")
	listed := contact{restart, restart}
	c := &controller{
		watchStart: restart,
		contacts: map[string]contact{
			"late": listed, "slow": listed, "missing": listed, "died": {heartbeat: restart.Add(time.Second)},
		},
	}
	// The list of clusters may arrive after that of the Leases.
	c.restartGrace("late", true)
	c.restartGrace("missing", true)
	c.noteHeartbeat("new", usual)
	c.noteHeartbeat("slow", &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{LeaseDurationSeconds: 3600}})
	assert.Zero(t, c.extraGrace("missing", grace), "none has been late")

	c.noteHeartbeat("late", usual)
	assert.Positive(t, c.extraGrace("missing", grace))
	assert.LessOrEqual(t, c.extraGrace("missing", grace), reconnectWait)
	assert.LessOrEqual(t, c.extraGrace("missing", time.Second), time.Second)
	assert.Zero(t, c.extraGrace("died", grace), "it had come back")

	c.lastReconnect = time.Time{}
	c.noteHeartbeat("late", usual)
	assert.Zero(t, c.extraGrace("missing", grace), "each cluster returns once")
}
