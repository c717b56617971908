// Package liveness marks a cluster Unknown when its heartbeat stops, and keeps
// the taints that follow from its availability. It also removes a report of a
// clone that no agent keeps up any more.
//
// Time is only ever the hub's own: what counts is when this process saw the
// Lease change, so an agent's clock can be as wrong as it likes.
package liveness

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// returnLull is the longest wait for the next cluster of a fleet that is coming back to a restarted hub.
const returnLull = 30 * time.Second

// signs are when a cluster's grace last began, for whatever reason, and when its Lease last changed.
type signs struct{ seen, beat time.Time }

type controller struct {
	hub      *state.Hub
	clusters *state.Shared[*clusterv1.ManagedCluster]
	leases   *state.Shared[*coordinationv1.Lease]

	mu       sync.Mutex
	signs    map[string]signs
	clones   map[string]time.Time // when each cloned cluster's instance claims last changed
	watching time.Time            // since when no heartbeat can have been missed
	returned time.Time            // when a cluster was last heard for the first time since then, and late
	blind    bool                 // the watch is down, so the silence is the hub's own
}

// New returns the job's loop, keyed by cluster name.
func New(hub *state.Hub) *reconcile.Loop {
	c := &controller{
		hub: hub, clusters: hub.Clusters(), leases: hub.Leases(),
		signs: map[string]signs{}, clones: map[string]time.Time{},
	}
	loop := reconcile.New(reconcile.Options{Name: "liveness", Workers: 8, Log: hub.Log}, c.reconcile)

	c.leases.OnSync(func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.watching, c.blind = time.Now(), err != nil
	})
	c.leases.OnChange(func(change kube.Change[*coordinationv1.Lease]) {
		if !change.Deleted && (change.Old == nil || !change.Old.Spec.RenewTime.Equal(change.New.Spec.RenewTime)) {
			c.heard(change.New.Namespace, c.clusters.Get("", change.New.Namespace))
		}
	})
	c.clusters.OnChange(func(change kube.Change[*clusterv1.ManagedCluster]) {
		if change.Deleted || change.Old == nil || restartsGrace(change.Old, change.New) {
			c.saw(change.New.Name, !change.Deleted)
		}
		c.noteClone(change)
		loop.Add(change.New.Name)
	})
	return loop
}

// restartsGrace reports a change after which the agent needs time to be heard.
func restartsGrace(old, cluster *clusterv1.ManagedCluster) bool {
	return cluster.Spec.HubAcceptsClient && !old.Spec.HubAcceptsClient || granted(cluster) && !granted(old) ||
		cluster.Spec.LeaseDurationSeconds != old.Spec.LeaseDurationSeconds ||
		availability(old) == metav1.ConditionUnknown && availability(cluster) != metav1.ConditionUnknown
}

// granted reports whether the hub has given the cluster its rights. Until then the silence is the hub's doing.
func granted(cluster *clusterv1.ManagedCluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted)
}

// heard notes a heartbeat. cluster is nil if the hub has yet to list it.
func (c *controller) heard(name string, cluster *clusterv1.ManagedCluster) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, last := time.Now(), c.signs[name].beat
	if cluster != nil && !last.IsZero() && !last.After(c.watching) && now.Sub(c.watching) > managedcluster.LeasePeriod(cluster)*3/2 {
		c.returned = now
	}
	c.signs[name] = signs{seen: now, beat: now}
}

// reprieve is how much longer to wait for a cluster that may still be on its way back.
func (c *controller) reprieve(name string, grace time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.signs[name].beat.After(c.watching) {
		return 0
	}
	return max(0, min(grace, returnLull)-time.Since(c.returned))
}

func (c *controller) saw(name string, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if exists {
		c.signs[name] = signs{seen: time.Now(), beat: c.signs[name].beat}
	} else {
		delete(c.signs, name)
	}
}

func (c *controller) silence(name string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last, ok := c.signs[name]; ok && !c.blind {
		return min(time.Since(last.seen), time.Since(c.watching))
	}
	return 0
}

func (c *controller) reconcile(ctx context.Context, name string) (again time.Duration, err error) {
	cluster := c.clusters.Get("", name)
	if cluster == nil || cluster.DeletionTimestamp != nil {
		return 0, nil
	}
	if available := availability(cluster); available != metav1.ConditionUnknown && (available != "" || granted(cluster)) {
		grace := graceOf(cluster)
		if again = max(grace-c.silence(name), c.reprieve(name, grace)); again <= 0 {
			cluster, err = c.hub.SetCondition(ctx, cluster, metav1.Condition{
				Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionUnknown,
				Reason: "ManagedClusterLeaseUpdateStopped", Message: fmt.Sprintf("The hub has seen no heartbeat for %s.", grace),
			})
			if err != nil {
				return 0, err
			}
		}
	}
	if next, changed := taints(cluster, metav1.Now()); changed && undecodable.Spec(cluster) == nil {
		patch := append(kube.AtVersion(cluster.ResourceVersion), kube.Operation{Op: "add", Path: "/spec/taints", Value: next})
		if _, err := kube.ManagedClusters.On(c.hub.Client).Patch(ctx, name, types.JSONPatchType, patch); err != nil {
			return again, fmt.Errorf("set taints: %w", err)
		}
	} else if v1alpha1.IsCloned(cluster) {
		left, err := c.expireClone(ctx, cluster)
		if again <= 0 || left > 0 && left < again {
			again = left
		}
		return again, err
	}
	return again, nil
}

// graceOf is the silence that makes a cluster Unknown. The largest lease duration would overflow it.
func graceOf(cluster *clusterv1.ManagedCluster) time.Duration {
	return ocm.LeaseGraceFactor * min(managedcluster.LeasePeriod(cluster), math.MaxInt64/ocm.LeaseGraceFactor)
}

// availability is "" for a cluster that has never reported.
func availability(cluster *clusterv1.ManagedCluster) metav1.ConditionStatus {
	if condition := meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable); condition != nil {
		return condition.Status
	}
	return ""
}

// taints returns the cluster's taints with the right one of ours, or neither.
func taints(cluster *clusterv1.ManagedCluster, now metav1.Time) (next []clusterv1.Taint, changed bool) {
	var want string
	switch cmp.Or(availability(cluster), metav1.ConditionUnknown) {
	case metav1.ConditionUnknown:
		want = clusterv1.ManagedClusterTaintUnreachable
	case metav1.ConditionFalse:
		want = clusterv1.ManagedClusterTaintUnavailable
	case metav1.ConditionTrue:
	}
	next = slices.DeleteFunc(append([]clusterv1.Taint{}, cluster.Spec.Taints...), func(t clusterv1.Taint) bool {
		return t.Key != want && (t.Key == clusterv1.ManagedClusterTaintUnreachable || t.Key == clusterv1.ManagedClusterTaintUnavailable)
	})
	// A stock hub's webhook stamps the taints that users add; an admission policy cannot.
	for i := range next {
		if next[i].TimeAdded.IsZero() {
			next[i].TimeAdded, changed = now, true
		}
	}
	if want != "" && !slices.ContainsFunc(next, func(t clusterv1.Taint) bool { return t.Key == want }) {
		return append(next, clusterv1.Taint{Key: want, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: now}), true
	}
	return next, changed || len(next) != len(cluster.Spec.Taints)
}
