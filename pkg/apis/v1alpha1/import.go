package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// How a Cluster API Cluster is imported.
const (
	// LabelImport, set to "true", asks for a ClusterImport.
	LabelImport = "spokelet.io/import"
	// AnnotationImportCreated is the Cluster's UID once it has had its
	// ClusterImport, so that deleting that does not import it again.
	AnnotationImportCreated = "spokelet.io/import-created"
)

// ClusterImport has the hub install the agent on a cluster, and accept it, once.
//
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.status.clusterName`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
type ClusterImport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterImportSpec `json:"spec"`
	// +optional
	Status ClusterImportStatus `json:"status,omitzero"`
}

// ClusterImportSpec says which cluster to import, and how.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.image) && has(self.external) && self.external)",message="an external agent has no image: give one of the two"
type ClusterImportSpec struct {
	// ClusterName defaults to the ClusterImport's own name.
	// +optional
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	ClusterName string `json:"clusterName,omitempty"`
	// KubeconfigSecret is a Secret of the same namespace, with a kubeconfig
	// under the key value or kubeconfig.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	KubeconfigSecret string `json:"kubeconfigSecret"`
	// Labels are given to the ManagedCluster.
	// +optional
	// +kubebuilder:validation:MaxProperties=100
	Labels map[string]string `json:"labels,omitempty"`
	// Image holds the agent. The default is a value of the hub's chart.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image,omitempty"`
	// External installs all but the pods, for an agent that is run some other way.
	// +optional
	External bool `json:"external,omitempty"`
	// Values are values of the agent's chart.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *runtime.RawExtension `json:"values,omitempty"`
}

// ImportState is how far an import has come.
//
// +kubebuilder:validation:Enum=Waiting;Installing;Joining;Imported;Failed
type ImportState string

// The hub tries again from every state but Imported, which is final.
const (
	ImportWaiting    ImportState = "Waiting"
	ImportInstalling ImportState = "Installing"
	ImportJoining    ImportState = "Joining"
	ImportImported   ImportState = "Imported"
	ImportFailed     ImportState = "Failed"
)

// ClusterImportStatus is written by the hub.
type ClusterImportStatus struct {
	// +optional
	State ImportState `json:"state,omitempty"`
	// Message quotes neither the Secret nor the cluster's API server.
	// +optional
	Message string `json:"message,omitempty"`
	// +optional
	ClusterName string `json:"clusterName,omitempty"`
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// InstalledAt is when the agent that the hub waits for was installed.
	// +optional
	InstalledAt *metav1.Time `json:"installedAt,omitempty"`
	// Credential is the name, in CSRs, of the token that the agent was given.
	// +optional
	Credential string `json:"credential,omitempty"`
}
