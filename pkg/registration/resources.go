package registration

import (
	"cmp"
	"maps"
	"slices"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

const maxCustomClaims = 20

// nodeResources are those that every node has.
var nodeResources = []clusterv1.ResourceName{
	clusterv1.ResourceCPU, clusterv1.ResourceMemory, "pods", "ephemeral-storage",
}

// node has the few fields of a Node that are read. A whole Node is large, because it lists its images.
type node struct {
	kube.Meta `json:"metadata"`

	Spec struct {
		Unschedulable bool `json:"unschedulable"`
	} `json:"spec"`
	Status struct {
		Capacity    clusterv1.ResourceList `json:"capacity"`
		Allocatable clusterv1.ResourceList `json:"allocatable"`
	} `json:"status"`
}

type clusterClaim struct {
	kube.Meta `json:"metadata"`

	Spec clusterv1alpha1.ClusterClaimSpec `json:"spec"`
}

// sumResources totals capacity over all nodes, and allocatable over the schedulable ones.
// Other tools add keys to the cluster's capacity, and those are kept. A key counts as theirs
// unless every node has it or it was also in allocatable.
func sumResources(
	nodes []*node, oldCapacity, oldAllocatable clusterv1.ResourceList,
) (capacity, allocatable clusterv1.ResourceList) {
	add := func(total, part clusterv1.ResourceList) {
		for name, quantity := range part {
			sum := total[name]
			sum.Add(quantity)
			total[name] = sum
		}
	}
	capacity, allocatable = clusterv1.ResourceList{}, clusterv1.ResourceList{}
	for _, n := range nodes {
		add(capacity, n.Status.Capacity)
		if !n.Spec.Unschedulable {
			add(allocatable, n.Status.Allocatable)
		}
	}
	kept := clusterv1.ResourceList{}
	for name, quantity := range oldCapacity {
		if _, ours := oldAllocatable[name]; !ours && !slices.Contains(nodeResources, name) {
			kept[name] = quantity
		}
	}
	maps.Copy(kept, capacity)
	return kept, allocatable
}

// exposedClaims puts the reserved claims first, and bounds the number of others.
func exposedClaims(claims []*clusterClaim) []clusterv1.ManagedClusterClaim {
	slices.SortFunc(claims, func(a, b *clusterClaim) int { return cmp.Compare(a.GetName(), b.GetName()) })
	var reserved, custom []clusterv1.ManagedClusterClaim
	for _, c := range claims {
		exposed := clusterv1.ManagedClusterClaim{Name: c.GetName(), Value: c.Spec.Value}
		if slices.Contains(clusterv1alpha1.ReservedClusterClaimNames[:], exposed.Name) {
			reserved = append(reserved, exposed)
		} else if len(custom) < maxCustomClaims {
			custom = append(custom, exposed)
		}
	}
	return append(reserved, custom...)
}
