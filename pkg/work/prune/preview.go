package prune

import (
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/work/inventory"
)

// Planned is what would become of one object.
type Planned struct {
	inventory.Entry
	Decision Decision
	// SharedWith names a work that goes on listing the object, if there is one.
	SharedWith string
}

// Preview says what pruning all objects of some inventories would do, from what
// is stored alone. It returns the objects of each of pruned, in their order.
// others are the cluster's other inventories, which keep their objects.
func Preview(pruned, others []*workv1.AppliedManifestWork, trigger Trigger) [][]Planned {
	sharedWith := map[types.UID]string{}
	for _, other := range others {
		for _, listed := range other.Status.AppliedResources {
			sharedWith[types.UID(listed.UID)] = other.Spec.ManifestWorkName
		}
	}
	plans := make([][]Planned, len(pruned))
	for i, stored := range pruned {
		policy := Policy{Trigger: trigger, DeleteOption: inventory.RecordOf(stored).DeleteOption}
		for _, e := range inventory.EntriesOf(stored) {
			work, shared := sharedWith[e.UID]
			plans[i] = append(plans[i], Planned{Entry: e, Decision: Decide(e, policy, shared), SharedWith: work})
		}
	}
	return plans
}
