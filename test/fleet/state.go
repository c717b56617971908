package main

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// clusterState is as much of a ManagedCluster as is watched.
type clusterState struct {
	kube.Meta `json:"metadata"`

	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

var clusterStates = kube.As[*clusterState](kube.ManagedClusters)

func (c *clusterState) available() *metav1.Condition {
	return meta.FindStatusCondition(c.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
}

func (c *clusterState) is(status metav1.ConditionStatus) bool {
	return c != nil && c.available() != nil && c.available().Status == status
}

// gaveUp reports whether the hub has marked a cluster Unknown between two sights
// of it. While the watch is down, that shows only in the time of the last transition.
func gaveUp(old, now *clusterState) bool {
	if old.is(metav1.ConditionTrue) && now.is(metav1.ConditionTrue) {
		return !old.available().LastTransitionTime.Equal(&now.available().LastTransitionTime)
	}
	return now.is(metav1.ConditionUnknown) && !old.is(metav1.ConditionUnknown)
}
