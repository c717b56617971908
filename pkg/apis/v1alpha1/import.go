package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The label and the annotation with which a Cluster of Cluster API is imported.
const (
	// LabelImport, when set to "true" on a Cluster, makes the hub create a ClusterImport for it.
	LabelImport = "spokelet.io/import"
	// AnnotationImportCreated is set to the Cluster's UID once the hub has created the ClusterImport, so that the hub
	// does not create it again after a user deletes it.
	AnnotationImportCreated = "spokelet.io/import-created"
)

// ClusterImport asks the hub to install the agent on a cluster and to accept that cluster. The hub does this once.
//
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.status.clusterName`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:object:root=true
type ClusterImport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which cluster to import.
	Spec ClusterImportSpec `json:"spec"`
	// Status is the hub's report on the import.
	// +optional
	Status ClusterImportStatus `json:"status,omitzero"`
}

// ClusterImportList is the API server's answer to a request that lists ClusterImport objects.
//
// +kubebuilder:object:root=true
type ClusterImportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items holds the listed objects.
	Items []ClusterImport `json:"items"`
}

// ClusterImportSpec says which cluster to import, and how.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.image) && has(self.external) && self.external)",message="an external agent has no image: give one of the two"
type ClusterImportSpec struct {
	// ClusterName is the name that the cluster gets on the hub. It defaults to the name of the ClusterImport.
	// +optional
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	ClusterName string `json:"clusterName,omitempty"`
	// KubeconfigSecret names a Secret in the same namespace. The Secret holds the cluster's kubeconfig under the key
	// "value" or "kubeconfig".
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	KubeconfigSecret string `json:"kubeconfigSecret"`
	// Labels are set on the ManagedCluster.
	// +optional
	// +kubebuilder:validation:MaxProperties=100
	Labels map[string]string `json:"labels,omitempty"`
	// Image is the agent's container image. It defaults to the value import.image of the hub's chart.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image,omitempty"`
	// External installs everything except the agent's pods, for an agent that you run yourself.
	// +optional
	External bool `json:"external,omitempty"`
	// Values holds Helm values for the agent's chart.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *runtime.RawExtension `json:"values,omitempty"`
}

// ImportState says how far an import has progressed.
//
// +kubebuilder:validation:Enum=Waiting;Installing;Joining;Imported;Failed
type ImportState string

// The states of an import. ImportImported is final, and the hub keeps trying in every other state.
const (
	ImportWaiting    ImportState = "Waiting"
	ImportInstalling ImportState = "Installing"
	ImportJoining    ImportState = "Joining"
	ImportImported   ImportState = "Imported"
	ImportFailed     ImportState = "Failed"
)

// ClusterImportStatus is the hub's report on an import.
type ClusterImportStatus struct {
	// State says how far the import has progressed.
	// +optional
	State ImportState `json:"state,omitempty"`
	// Message explains the state. It never quotes the Secret or an answer of the cluster's API server, because readers
	// of the status may have no right to see those.
	// +optional
	Message string `json:"message,omitempty"`
	// ClusterName is the cluster's name on the hub, with the default filled in.
	// +optional
	ClusterName string `json:"clusterName,omitempty"`
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// InstalledAt is when the hub installed the agent that it is waiting for.
	// +optional
	InstalledAt *metav1.Time `json:"installedAt,omitempty"`
	// Credential identifies the join token that the agent was given, in the form in which CSRs name it. It is not the
	// token itself.
	// +optional
	Credential string `json:"credential,omitempty"`
}
