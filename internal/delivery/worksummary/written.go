package worksummary

// Written is the value of AnnotationWritten: all that the hub must know of one
// of its works after a restart.
type Written struct {
	// Generation is the work's as the hub left it. Any other shows an edit.
	Generation int64 `json:"generation"`
	// Cluster is the UID of the ManagedCluster that the work was last wanted for.
	Cluster string `json:"cluster,omitempty"`
	// Input is the digest of all that the bundle's content follows from.
	Input string `json:"input,omitempty"`
	// Parts is the number of works that share the content, and Layout a digest of how they do.
	Parts  int    `json:"parts,omitempty"`
	Layout string `json:"layout,omitempty"`
	// Held is the number of manifests, at the end, that are on their way out of the work.
	Held int `json:"held,omitempty"`
	// ContentKeeps and OwnerKeeps say who asked for keepResources.
	ContentKeeps bool `json:"contentKeeps,omitempty"`
	OwnerKeeps   bool `json:"ownerKeeps,omitempty"`
	// RulesFrom is the generation that an agent must have applied before the
	// orphaning rules hold, where some came later than their objects.
	RulesFrom int64 `json:"rulesFrom,omitempty"`
	// Plurals has, by Kind.group, the resources that apimachinery does not guess.
	Plurals map[string]string `json:"plurals,omitempty"`
	// ClusterScoped lists the kinds, as Kind.group, that the agent refused with a namespace.
	ClusterScoped []string `json:"clusterScoped,omitempty"`
	// Files has a short hash of the name of each file that gave the bundle something.
	Files []byte `json:"files,omitempty"`
	// Through lists the groups by which the owner or the bundle chose the cluster.
	Through []string `json:"through,omitempty"`
}
