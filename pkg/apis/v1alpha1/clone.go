package v1alpha1

// How a clone is noticed. A clone is a second agent that runs with a copy of a cluster's hub credential.
const (
	// ClaimInstanceSuffix ends the name of each instance claim in a ManagedCluster's
	// status. Each process of the agent keeps one, whose value is a random string
	// that the process chose. An agent that knows nothing of them drops them.
	ClaimInstanceSuffix = ".instance.spokelet.io"

	// ConditionCloned is True on a ManagedCluster while two agents keep replacing
	// each other's instance claim. It is absent otherwise.
	ConditionCloned = "Cloned"
	// ReasonDuplicateAgent is the reason of ConditionCloned.
	ReasonDuplicateAgent = "DuplicateAgent"
)
