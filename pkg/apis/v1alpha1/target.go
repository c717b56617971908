package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Target selects clusters. A cluster must meet each criterion that is set, and
// a Target with none selects no cluster. An empty selector selects all.
type Target struct {
	// Name is only for show.
	// +optional
	Name string `json:"name,omitempty"`
	// +optional
	ClusterName string `json:"clusterName,omitempty"`
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// ClusterGroup names a ManagedClusterSet.
	// +optional
	ClusterGroup string `json:"clusterGroup,omitempty"`
	// ClusterGroupSelector selects ManagedClusterSets by their labels.
	// +optional
	ClusterGroupSelector *metav1.LabelSelector `json:"clusterGroupSelector,omitempty"`
}
