package v1alpha1

// How a cluster leaves by its own choice.
const (
	// AnnotationLeaving, on the agent's hub Secret, is set to LeavingAsked to make
	// the agent let go of the hub. It answers LeavingStopped once it writes nothing more.
	AnnotationLeaving = "spokelet.io/leaving"
	LeavingAsked      = "asked"
	LeavingStopped    = "stopped"

	// ReasonClusterLeft, on a ManagedCluster's Joined condition that is False, is
	// written with the agent's certificate. The hub answers by deleting the cluster.
	ReasonClusterLeft = "ManagedClusterLeft"
)

// How the hub lets a cluster go.
const (
	// AnnotationPurge, on a ManagedCluster, has its workloads removed along with it.
	// The value is a time in RFC 3339. It counts only for a deletion close to
	// that time, so that an interrupted purge arms no later deletion.
	AnnotationPurge = "spokelet.io/purge"
	// LabelLeftBehind marks a work that outlived its cluster, because deleting it
	// might have made a stock agent delete its objects.
	LabelLeftBehind = "spokelet.io/left-behind"
)
