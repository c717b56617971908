// Package stock holds all that the work agent knows about the stock agent of
// Open Cluster Management, whose objects it takes over in place.
//
// A stock agent gives each object an ownerReference to its AppliedManifestWork,
// through which Kubernetes would delete the object past all of our rules. A
// takeover removes those references. They are also the only evidence of what the
// stock agent created, so the takeover records that first. An annotation on the
// inventory marks the time in between, so that a restart finishes the job.
package stock

import (
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/inventory"
)

// LeftFor reports whether an inventory is a stock agent's, and is for the agent of that hub to take over.
func LeftFor(stored *workv1.AppliedManifestWork, hubHash string) bool {
	if taker := stored.Annotations[v1alpha1.AnnotationFromStock]; taker != "" {
		return taker == hubHash
	}
	return !inventory.HasRecord(stored) && hubHash != "" && stored.Spec.HubHash == hubHash
}

// OwnOrLeftFor reports whether an inventory is for an agent to look after: it is its own, or LeftFor it.
func OwnOrLeftFor(stored *workv1.AppliedManifestWork, agentID, hubHash string) bool {
	return stored.Spec.AgentID == agentID || LeftFor(stored, hubHash)
}

// mayOwnObjects reports whether objects may still have an ownerReference to an inventory.
func mayOwnObjects(stored *workv1.AppliedManifestWork) bool {
	return !inventory.HasRecord(stored) || stored.Annotations[v1alpha1.AnnotationFromStock] != ""
}
