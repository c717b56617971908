package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// What the hub writes on the works of a Delivery or a GitRepo, and on those two.
const (
	// LabelDelivery names the Delivery that owns a work.
	LabelDelivery = "spokelet.io/delivery"
	// LabelRepo and LabelRepoNamespace name the GitRepo that owns a work.
	LabelRepo          = "spokelet.io/repo"
	LabelRepoNamespace = "spokelet.io/repo-namespace"
	// LabelBundle names the application of which a work is the whole or a part.
	LabelBundle = "spokelet.io/bundle"
	// AnnotationWritten says, as JSON, what the hub last wrote into a work, and from which input.
	AnnotationWritten = "spokelet.io/written"
	// FinalizerWorks holds a Delivery or a GitRepo until its works are gone.
	FinalizerWorks = "spokelet.io/works"
)

// MaxWorkBytes of manifests is what a stock hub allows in a work, and leaves room for status in etcd.
const MaxWorkBytes = 512000

// RolloutState is how far one cluster has come. A cluster has the worst state of its bundles.
type RolloutState string

// The states of a cluster.
const (
	// StateFailed needs someone to act: a render, a write or an apply failed.
	StateFailed RolloutState = "Failed"
	// StateProgressing has its works, which are not ready yet.
	StateProgressing RolloutState = "Progressing"
	// StateWaiting awaits a render, a dependency or its turn.
	StateWaiting RolloutState = "Waiting"
	// StateRemoving is losing its works.
	StateRemoving RolloutState = "Removing"
	// StateStale is offline or denied, so nothing is known of it. It holds up no other.
	StateStale RolloutState = "Stale"
	// StateReady has all that it should, applied and ready.
	StateReady RolloutState = "Ready"
)

// Reasons of the condition ConditionReady in a RolloutStatus.
const (
	// ReasonDelivered is True: each cluster that is not stale is ready.
	ReasonDelivered = "Delivered"
	// ReasonNoClusters is True: the targets select no cluster.
	ReasonNoClusters = "NoClusters"

	ReasonInProgress     = "InProgress"
	ReasonClustersFailed = "ClustersFailed"
	ReasonBadTargets     = "BadTargets"
	ReasonBadContent     = "BadContent"
	ReasonFetchFailed    = "FetchFailed"
	ReasonPaused         = "Paused"
	ReasonDeleting       = "Deleting"
)

// RolloutStatus has the same size for any number of clusters.
type RolloutStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions has Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	Clusters ClusterCounts `json:"clusters"`
	// Examples are a few of the clusters that are not ready, worst first.
	// +optional
	Examples []Example `json:"examples,omitempty"`
	// Notes name the first few fields that are not supported and files that were skipped.
	// +optional
	Notes []string `json:"notes,omitempty"`
}

// ClusterCounts counts, by RolloutState, the clusters that are targeted or still have works.
type ClusterCounts struct {
	// +optional
	Total int32 `json:"total"`
	// +optional
	Ready int32 `json:"ready"`
	// +optional
	Progressing int32 `json:"progressing"`
	// +optional
	Waiting int32 `json:"waiting"`
	// +optional
	Failed int32 `json:"failed"`
	// +optional
	Stale int32 `json:"stale"`
	// +optional
	Removing int32 `json:"removing"`
}

// Example says why one cluster is not ready.
type Example struct {
	Cluster string `json:"cluster"`
	// +optional
	Bundle string       `json:"bundle,omitempty"`
	State  RolloutState `json:"state"`
	Reason string       `json:"reason"`
}
