package liveness

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// cloneTimeout is how long the condition Cloned stays after the last change of an instance claim.
// It is twice what a surviving agent takes to remove the condition itself.
const cloneTimeout = 30 * time.Second

// noteClone records when the agents of a cloned cluster last showed that they are running.
func (c *controller) noteClone(change kube.Change[*clusterv1.ManagedCluster]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, cluster := change.Old, change.New
	switch {
	case change.Deleted || !managedcluster.IsCloned(cluster):
		delete(c.clones, cluster.Name)
	case old == nil || !managedcluster.IsCloned(old) ||
		!maps.Equal(managedcluster.InstanceClaims(old), managedcluster.InstanceClaims(cluster)):
		c.clones[cluster.Name] = time.Now()
	}
}

// cloneSilence is how long the hub has watched a cloned cluster's instance claims stay the same.
func (c *controller) cloneSilence(name string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last, ok := c.clones[name]; ok && !c.watchDown {
		return min(time.Since(last), time.Since(c.watchStart))
	}
	return 0
}

// expireClone removes a condition Cloned that no agent is left to remove, because
// both have stopped, or because the survivor is of a kind that does not know it.
func (c *controller) expireClone(ctx context.Context, cluster *clusterv1.ManagedCluster) (time.Duration, error) {
	if left := cloneTimeout - c.cloneSilence(cluster.Name); left > 0 {
		return left, nil
	}
	cluster = cluster.DeepCopy()
	meta.RemoveStatusCondition(&cluster.Status.Conditions, v1alpha1.ConditionCloned)
	if _, err := kube.ManagedClusters.On(c.hub.Client).Update(ctx, cluster, "status"); err != nil {
		return 0, fmt.Errorf("remove condition %s: %w", v1alpha1.ConditionCloned, err)
	}
	return 0, nil
}
