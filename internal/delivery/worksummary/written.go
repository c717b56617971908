package worksummary

// Written is the value of the annotation v1alpha1.AnnotationWritten. It holds everything that the hub must remember
// about one of its works after a restart. Its JSON is stored on hubs, so the names must not change.
type Written struct {
	// Generation is the work's generation after the hub's write. A different one means that someone else edited it.
	Generation int64 `json:"generation"`
	// Cluster is the UID of the ManagedCluster for which the hub last wrote the work.
	Cluster string `json:"cluster,omitempty"`
	// Input is the digest of everything that the bundle's content was rendered from.
	Input string `json:"input,omitempty"`
	// Parts is the number of works over which the bundle's content is split, and Layout is a digest of that split.
	Parts  int    `json:"parts,omitempty"`
	Layout string `json:"layout,omitempty"`
	// Held is the number of manifests at the end of the work that are no longer desired, but cannot be removed yet.
	Held int `json:"held,omitempty"`
	// ContentKeeps says that the bundle itself sets keepResources, and OwnerKeeps that its Delivery or GitRepo does.
	ContentKeeps bool `json:"contentKeeps,omitempty"`
	OwnerKeeps   bool `json:"ownerKeeps,omitempty"`
	// RulesFrom is set if an orphaning rule was added later than its object. It is the generation that the agent must
	// have applied before the hub can rely on the rules.
	RulesFrom int64 `json:"rulesFrom,omitempty"`
	// Plurals maps Kind.group to the resource's plural name, for the kinds whose plural apimachinery guesses wrongly.
	Plurals map[string]string `json:"plurals,omitempty"`
	// ClusterScoped lists, as Kind.group, the kinds that the agent rejected because they had a namespace.
	ClusterScoped []string `json:"clusterScoped,omitempty"`
	// Files holds a short hash of the name of each file that contributed objects to the bundle.
	Files []byte `json:"files,omitempty"`
	// MatchedGroups lists the groups through which the targets of the owner or the bundle selected the cluster.
	MatchedGroups []string `json:"through,omitempty"`
}
