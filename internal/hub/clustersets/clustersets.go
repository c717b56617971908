// Package clustersets keeps the ManagedClusterSets default and global, and says of
// each set whether it is empty.
package clustersets

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

var builtIn = map[string]clusterv1beta2.ManagedClusterSelector{
	group.Default: {SelectorType: clusterv1beta2.ExclusiveClusterSetLabel},
	group.Global:  {SelectorType: clusterv1beta2.LabelSelector, LabelSelector: &metav1.LabelSelector{}},
}

// roll is one group's members, which each change of a cluster keeps up.
type roll struct {
	group.Group
	uid        types.UID
	generation int64
	members    sets.Set[string]
}

type job struct {
	api      kube.Resource[*clusterv1beta2.ManagedClusterSet]
	sets     *state.Shared[*clusterv1beta2.ManagedClusterSet]
	clusters *state.Shared[*clusterv1.ManagedCluster]
	loop     *reconcile.Loop

	mu    sync.Mutex
	rolls map[string]*roll
}

// New returns the job's loop, keyed by group.
func New(hub *state.Hub) *reconcile.Loop {
	j := &job{
		api: kube.ManagedClusterSets.On(hub.Client), sets: state.Watch(hub, kube.ManagedClusterSets, kube.Selector{}),
		clusters: hub.Clusters(), rolls: map[string]*roll{},
	}
	j.loop = reconcile.New(reconcile.Options{Name: "groups", Workers: 2, Log: hub.Log}, j.reconcile)
	j.sets.OnChange(func(change kube.Change[*clusterv1beta2.ManagedClusterSet]) { j.loop.Add(change.New.Name) })
	j.clusters.OnChange(j.observe)
	for name := range builtIn {
		j.loop.Add(name)
	}
	return j.loop
}

func (j *job) observe(change kube.Change[*clusterv1.ManagedCluster]) {
	cluster := change.New
	if !change.Deleted && change.Old != nil && maps.Equal(change.Old.Labels, cluster.Labels) {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for name, r := range j.rolls {
		switch member := !change.Deleted && r.Has(cluster.Labels); {
		case member == r.members.Has(cluster.Name):
			continue
		case member:
			r.members.Insert(cluster.Name)
		default:
			r.members.Delete(cluster.Name)
		}
		j.loop.Add(name)
	}
}

func (j *job) reconcile(ctx context.Context, name string) (time.Duration, error) {
	set := j.sets.Get("", name)
	if set == nil {
		j.mu.Lock()
		delete(j.rolls, name)
		j.mu.Unlock()
		selector, kept := builtIn[name]
		if !kept {
			return 0, nil
		}
		set = &clusterv1beta2.ManagedClusterSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
		set.Spec.ClusterSelector = selector
		if _, err := j.api.Create(ctx, set); err != nil {
			return 0, fmt.Errorf("create the group: %w", err)
		}
		return 0, nil
	}
	// A stock hub words the condition otherwise, and gives it no generation.
	condition := j.emptiness(set)
	if old := meta.FindStatusCondition(set.Status.Conditions, condition.Type); old != nil && old.Status == condition.Status &&
		(old.ObservedGeneration == 0 || old.ObservedGeneration == set.Generation) {
		return 0, nil
	}
	next := set.DeepCopy()
	meta.SetStatusCondition(&next.Status.Conditions, condition)
	if _, err := j.api.Update(ctx, next, "status"); err != nil {
		return 0, fmt.Errorf("write the group's status: %w", err)
	}
	return 0, nil
}

func (j *job) emptiness(set *clusterv1beta2.ManagedClusterSet) metav1.Condition {
	j.mu.Lock()
	defer j.mu.Unlock()
	r := j.rolls[set.Name]
	if r == nil || r.uid != set.UID || r.generation != set.Generation {
		r = &roll{Group: group.New(set), uid: set.UID, generation: set.Generation, members: sets.New[string]()}
		for _, cluster := range j.clusters.List() {
			if r.Has(cluster.Labels) {
				r.members.Insert(cluster.Name)
			}
		}
		j.rolls[set.Name] = r
	}
	condition := metav1.Condition{
		Type: clusterv1beta2.ManagedClusterSetConditionEmpty, Status: metav1.ConditionTrue, ObservedGeneration: set.Generation,
		Reason: "NoClusterMatched", Message: "no cluster is selected",
	}
	if r.Err != nil {
		condition.Message = "the selector is invalid: " + r.Err.Error()
	} else if r.members.Len() > 0 {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "ClustersSelected", "some cluster is selected"
	}
	return condition
}
