package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Delivery is a standing order: each cluster that its targets select has its
// objects, in a work of its name.
//
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",message="a delivery's name has at most 63 characters, and no dot"
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.clusters.ready`
// +kubebuilder:printcolumn:name=Clusters,type=integer,JSONPath=`.status.clusters.total`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Delivery struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec DeliverySpec `json:"spec"`
	// +optional
	Status RolloutStatus `json:"status,omitzero"`
}

// DeliverySpec says what goes where.
type DeliverySpec struct {
	// Targets select a cluster if any of them does.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	Targets []Target `json:"targets"`
	// +kubebuilder:validation:MinItems=1
	Objects []DeliveryObject `json:"objects"`
	// KeepResources leaves every object on a cluster when it is no longer delivered.
	// +optional
	KeepResources bool `json:"keepResources,omitempty"`
}

// DeliveryObject is one manifest. A namespaced one must name its namespace.
type DeliveryObject struct {
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:EmbeddedResource
	Manifest runtime.RawExtension `json:"manifest"`
	// Resource is the kind's plural, where the usual rule does not give it.
	// +optional
	Resource string `json:"resource,omitempty"`
	// Keep leaves the object on a cluster when it is no longer delivered. The
	// default is to keep Namespaces, CRDs and volume claims.
	// +optional
	Keep *bool `json:"keep,omitempty"`
	// Ignore has JSON pointers to the fields that a cluster may change.
	// +optional
	Ignore []string `json:"ignore,omitempty"`
}
