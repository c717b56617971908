package v1alpha1

// Annotations that users set on a manifest, or on a ManifestWork for all of its manifests.
const (
	// AnnotationDrift set to DriftReport reports drift without repairing it.
	AnnotationDrift = "spokelet.io/drift"
	DriftReport     = "report"
	DriftRepair     = "repair"
)

// Annotations that users set to "true" on a manifest.
const (
	// AnnotationDeleteAdopted lets an object that existed before the work be
	// deleted with it, and a Namespace or CRD together with what no work holds in it.
	AnnotationDeleteAdopted = "spokelet.io/delete-adopted"
	// AnnotationRecreate lets an object be deleted and created again to change an immutable field.
	AnnotationRecreate = "spokelet.io/recreate"
)

// What the agent writes on delivered objects.
const (
	// LabelDelivered lets the agent's watches select them.
	LabelDelivered = "spokelet.io/delivered"
	// MarkerPrefix starts one annotation for each work that holds the object.
	MarkerPrefix = "work.spokelet.io/"
)

// Annotations of an AppliedManifestWork. It is abandoned when its
// status.evictionStartTime is set.
const (
	// AnnotationRecord holds, as JSON, what the agent must know of the work beyond its objects.
	AnnotationRecord = "spokelet.io/record"
	// AnnotationPrune asks the agent to remove an abandoned work's objects.
	// Its value is the evictionStartTime, in RFC 3339 and UTC, that the asker
	// saw, so the request lapses if the work returns.
	AnnotationPrune = "spokelet.io/prune"
)

// Conditions of a ManifestWork and its manifests, beyond the stock ones.
const (
	// ConditionReady says whether the objects are healthy, not merely present.
	ConditionReady = "Ready"
	// ConditionDrifted is present while an object differs from its manifest
	// and is not being repaired.
	ConditionDrifted = "Drifted"
	// ConditionLeftOver is present while objects that a restore took out of the work stay on the cluster.
	ConditionLeftOver = "LeftOver"
	// ConditionOwnershipUnknown is present while some of the work's objects are
	// copies of those that it delivered, as after a restore of the cluster.
	ConditionOwnershipUnknown = "OwnershipUnknown"
	// ConditionObjectsAdded has the time at which an edit last added objects to
	// the work. The agent compares it with its own record to notice a restored hub.
	ConditionObjectsAdded = "ObjectsAdded"
)
