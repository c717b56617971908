package v1alpha1

// Names that `spokectl unjoin` uses to take a cluster off its hub.
const (
	// AnnotationLeaving is on the agent's hub Secret. spokectl sets it to LeavingAsked to make the agent disconnect
	// from the hub. The agent changes it to LeavingStopped once it has stopped writing.
	AnnotationLeaving = "spokelet.io/leaving"
	LeavingAsked      = "asked"
	LeavingStopped    = "stopped"

	// ReasonClusterLeft is the reason with which a ManagedCluster's Joined condition is set to False, using the agent's
	// certificate. The hub then deletes the ManagedCluster.
	ReasonClusterLeft = "ManagedClusterLeft"
)

// Names that the hub uses when it detaches a cluster.
const (
	// AnnotationPurge, on a ManagedCluster, asks for the cluster's workloads to be deleted when it is detached. The
	// value is a time in RFC 3339. It counts only if the ManagedCluster is deleted close to that time, so that an
	// annotation left by an interrupted purge does not affect a later deletion.
	AnnotationPurge = "spokelet.io/purge"
	// LabelLeftBehind marks a work that the hub kept after its cluster was detached, because deleting the work might
	// have made a stock agent delete its objects.
	LabelLeftBehind = "spokelet.io/left-behind"
)
