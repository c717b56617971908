// Package v1alpha1 holds the GCEMachine resource. It stands apart from
// pkg/apis so that only the chart of spokelet-gce installs its CRD.
//
// +groupName=spokelet.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Namespace holds the controller's pods, and the tokens of machines that have yet to join.
	Namespace = "spokelet-gce"
	// Finalizer holds a machine until its instance is gone.
	Finalizer = "spokelet.io/gce-instance"
	// LabelMachine has a machine's UID, on the ManagedCluster and the works that it brought.
	LabelMachine = "spokelet.io/gce-machine"
	// AnnotationDestroyWorkloads set to "true" lets a control plane go although its cluster has works.
	AnnotationDestroyWorkloads = "spokelet.io/destroy-workloads"
	// ConditionReady is True while the instance runs and has joined.
	ConditionReady = "Ready"

	// ClaimMachine is the ClusterClaim in which a cluster names its control plane's UID.
	ClaimMachine = "control-plane.gce.spokelet.io"
	// ClaimCAHash is the ClusterClaim with the hash of the cluster's CA, as kubeadm pins it.
	ClaimCAHash = "ca-hash.gce.spokelet.io"
)

// Role is what a machine does in its cluster.
//
// +kubebuilder:validation:Enum=control-plane;node
type Role string

// A cluster has one ControlPlane.
const (
	ControlPlane Role = "control-plane"
	Node         Role = "node"
)

// GCEMachine is one Compute Engine instance of the same name. It has no
// namespace, whose deletion would take the instance along.
//
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.clusterName`
// +kubebuilder:printcolumn:name=Role,type=string,JSONPath=`.spec.role`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Internal-IP,type=string,JSONPath=`.status.instance.internalIP`
// +kubebuilder:printcolumn:name=External-IP,type=string,JSONPath=`.status.instance.externalIP`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Zone,type=string,priority=1,JSONPath=`.spec.zone`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,52}[a-z0-9])?$')",message="the name is also the instance's and starts the Node's: use 1 to 54 lower-case letters, digits and hyphens, with a letter first and no hyphen last"
// +kubebuilder:validation:XValidation:rule="self.spec.role == 'node' || self.spec == oldSelf.spec || !has(oldSelf.status) || !has(oldSelf.status.instance)",message="a control plane cannot change while it has an instance: replacing that would destroy the cluster's only etcd. Create another cluster, or delete this machine first"
type GCEMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status"`
}

// Name is the name of a Compute Engine resource.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
type Name string

// Spec describes the instance. Any change replaces a node, so a new field must
// have no default in the schema.
//
// +kubebuilder:validation:XValidation:rule="self.clusterName == oldSelf.clusterName && self.role == oldSelf.role && self.project == oldSelf.project",message="clusterName, role and project cannot change: delete this machine, and create another"
// +kubebuilder:validation:XValidation:rule="(self.role == 'control-plane') == has(self.podNetwork)",message="a control plane needs a podNetwork, and a node takes none"
// +kubebuilder:validation:XValidation:rule="self.role == 'control-plane' || !has(self.clusterLabels)",message="only a control plane takes clusterLabels"
type Spec struct {
	// ClusterName is the cluster's name on the hub.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ClusterName string `json:"clusterName"`
	Role        Role   `json:"role"`
	// KubernetesVersion is 1.31.0 or later, whose kubeadm reads v1beta4.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^v?1\.(3[1-9]|[4-9][0-9])\.(0|[1-9][0-9]*)$`
	KubernetesVersion string `json:"kubernetesVersion"`

	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^([a-z][-a-z0-9.]*:)?[a-z]([-a-z0-9]*[a-z0-9])?$`
	Project string `json:"project"`
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]*-[a-z0-9]+$`
	Zone        string `json:"zone"`
	MachineType Name   `json:"machineType"`
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^projects/[a-z][-a-z0-9.:]*/global/images/(family/)?[a-z][-a-z0-9]*$`
	Image string `json:"image"`
	// DiskSizeGB is 30 if unset.
	// +optional
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=65536
	DiskSizeGB int64 `json:"diskSizeGB,omitempty"`
	// DiskType is, if unset, Google's choice for the MachineType.
	// +optional
	DiskType Name `json:"diskType,omitempty"`

	// Network is, if unset, the Subnetwork's, or else the one named default.
	// +optional
	Network Name `json:"network,omitempty"`
	// +optional
	Subnetwork Name `json:"subnetwork,omitempty"`
	// Tags select firewall rules.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	Tags []Name `json:"tags,omitempty"`
	// +optional
	PublicAddress bool `json:"publicAddress,omitempty"`
	// ServiceAccount is the e-mail address of one that the instance acts as.
	// +optional
	// +kubebuilder:validation:MaxLength=254
	// +kubebuilder:validation:Pattern=`^[-a-z0-9.]+@[-a-z0-9.]+$`
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Unshielded does not ask for Secure Boot, the vTPM and integrity monitoring.
	// +optional
	Unshielded bool `json:"unshielded,omitempty"`

	// +optional
	PodNetwork *PodNetwork `json:"podNetwork,omitempty"`
	// ClusterLabels are given to the ManagedCluster when it joins.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	ClusterLabels map[string]string `json:"clusterLabels,omitempty"`
}

// PodNetwork names the manifests of a CNI plugin.
type PodNetwork struct {
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https://[!-~]+$`
	URL string `json:"url"`
	// SHA256 is what the download must hash to.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	SHA256 string `json:"sha256,omitempty"`
	// CIDR is the range of the pods' addresses.
	// +kubebuilder:validation:MaxLength=43
	// +kubebuilder:validation:Format=cidr
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9.]+/([89]|1[0-9]|2[0-4])$')",message="kubeadm gives each node a /24 of it: use an IPv4 range from /8 to /24, such as 10.244.0.0/16"
	CIDR string `json:"cidr"`
}

// Status is all that the controller remembers, tokens aside.
type Status struct {
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Instance is set for as long as one may exist.
	// +optional
	Instance *Instance `json:"instance,omitempty"`
	// Replacing lasts from the deletion of a node's instance until the next has joined.
	// +optional
	Replacing bool `json:"replacing,omitempty"`
	// Failure stays through further attempts, until one succeeds.
	// +optional
	Failure *Failure `json:"failure,omitempty"`
}

// Instance is one attempt to create an instance, and what came of it.
type Instance struct {
	Project string `json:"project"`
	Zone    string `json:"zone"`
	// RequestID makes Google take a repeated insert for the first.
	RequestID string `json:"requestID"`
	// SpecHash identifies the spec that was asked for.
	SpecHash string `json:"specHash"`
	// TokenExpires is the latest time at which the instance can join.
	TokenExpires metav1.Time `json:"tokenExpires"`
	// SentAt is when the last insert left that Google may have taken.
	// +optional
	SentAt *metav1.Time `json:"sentAt,omitempty"`
	// Operation is under way: the insert until Created, and a deletion afterwards.
	// +optional
	Operation string `json:"operation,omitempty"`
	// +optional
	Created bool `json:"created,omitempty"`
	// +optional
	Joined bool `json:"joined,omitempty"`
	// +optional
	TokenRevoked bool `json:"tokenRevoked,omitempty"`
	// ID is Google's number for the instance.
	// +optional
	ID string `json:"id,omitempty"`
	// NodeName is new for each instance, so that removing a Node can hit no other. The boot disk has it too.
	NodeName string `json:"nodeName"`
	// +optional
	InternalIP string `json:"internalIP,omitempty"`
	// +optional
	ExternalIP string `json:"externalIP,omitempty"`
}

// Failure is the latest of a run of errors.
type Failure struct {
	Message string      `json:"message"`
	Count   int32       `json:"count"`
	RetryAt metav1.Time `json:"retryAt"`
}
