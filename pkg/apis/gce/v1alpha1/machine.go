// Package v1alpha1 holds GCEMachine, which declares a Compute Engine instance. It is in the same API group as
// Spokelet's other resources, but only the optional chart of spokelet-gce installs its CRD.
//
// +kubebuilder:object:generate=true
// +groupName=spokelet.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Namespace holds the controller's pods, and the Secrets with the tokens of machines that have not joined yet.
	Namespace = "spokelet-gce"
	// Finalizer keeps a deleted GCEMachine until its instance is gone.
	Finalizer = "spokelet.io/gce-instance"
	// LabelMachine holds a GCEMachine's UID. It is on the ManagedCluster and the works that were created for that
	// machine.
	LabelMachine = "spokelet.io/gce-machine"
	// AnnotationDestroyWorkloads set to "true" lets a control plane be deleted although its cluster has works.
	AnnotationDestroyWorkloads = "spokelet.io/destroy-workloads"
	// ConditionReady is True while the instance runs and has joined.
	ConditionReady = "Ready"

	// ClaimMachine is the ClusterClaim in which a cluster reports the UID of its control plane's GCEMachine.
	ClaimMachine = "control-plane.gce.spokelet.io"
	// ClaimCAHash is the ClusterClaim with the hash of the cluster's CA, in the form that `kubeadm join` takes.
	ClaimCAHash = "ca-hash.gce.spokelet.io"
)

// Role is what a machine does in its cluster.
//
// +kubebuilder:validation:Enum=control-plane;node
type Role string

// The roles of a machine. A cluster has exactly one ControlPlane, and any number of Nodes.
const (
	ControlPlane Role = "control-plane"
	Node         Role = "node"
)

// GCEMachine declares one Compute Engine instance, which gets the same name. It is cluster-scoped, so that deleting
// a namespace can never delete an instance.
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
// +kubebuilder:object:root=true
type GCEMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the instance and the cluster that it belongs to.
	Spec Spec `json:"spec"`
	// Status is written by spokelet-gce.
	// +optional
	Status Status `json:"status"`
}

// GCEMachineList is the API server's answer to a request that lists GCEMachine objects.
//
// +kubebuilder:object:root=true
type GCEMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items holds the listed objects.
	Items []GCEMachine `json:"items"`
}

// Name is the name of a Compute Engine resource.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
type Name string

// Spec describes the instance. Any change to a node's spec replaces its instance. A new field must therefore have no
// default in the schema, or an upgrade would replace every node.
//
// +kubebuilder:validation:XValidation:rule="self.clusterName == oldSelf.clusterName && self.role == oldSelf.role && self.project == oldSelf.project",message="clusterName, role and project cannot change: delete this machine, and create another"
// +kubebuilder:validation:XValidation:rule="(self.role == 'control-plane') == has(self.podNetwork)",message="a control plane needs a podNetwork, and a node takes none"
// +kubebuilder:validation:XValidation:rule="self.role == 'control-plane' || !has(self.clusterLabels)",message="only a control plane takes clusterLabels"
type Spec struct {
	// ClusterName is the cluster's name on the hub.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ClusterName string `json:"clusterName"`
	// Role says whether the machine creates the cluster as its control plane, or joins it as a node.
	Role Role `json:"role"`
	// KubernetesVersion is the version to install. It must be 1.31.0 or later, because the start-up script uses version
	// v1beta4 of kubeadm's configuration.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^v?1\.(3[1-9]|[4-9][0-9])\.(0|[1-9][0-9]*)$`
	KubernetesVersion string `json:"kubernetesVersion"`

	// Project is the ID of the Google Cloud project.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^([a-z][-a-z0-9.]*:)?[a-z]([-a-z0-9]*[a-z0-9])?$`
	Project string `json:"project"`
	// Zone is the Compute Engine zone, such as europe-west1-b.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]*-[a-z0-9]+$`
	Zone string `json:"zone"`
	// MachineType is the Compute Engine machine type, such as e2-standard-2.
	MachineType Name `json:"machineType"`
	// Image is the Debian or Ubuntu image of the boot disk, as projects/PROJECT/global/images/NAME or
	// projects/PROJECT/global/images/family/FAMILY.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^projects/[a-z][-a-z0-9.:]*/global/images/(family/)?[a-z][-a-z0-9]*$`
	Image string `json:"image"`
	// DiskSizeGB is the size of the boot disk. It defaults to 30.
	// +optional
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=65536
	DiskSizeGB int64 `json:"diskSizeGB,omitempty"`
	// DiskType is the type of the boot disk. It defaults to Google's choice for the MachineType.
	// +optional
	DiskType Name `json:"diskType,omitempty"`

	// Network names the VPC network. It defaults to the network of Subnetwork, or else to the one named "default".
	// +optional
	Network Name `json:"network,omitempty"`
	// Subnetwork names a subnetwork in the region of Zone.
	// +optional
	Subnetwork Name `json:"subnetwork,omitempty"`
	// Tags lists the instance's network tags, by which firewall rules select it.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	Tags []Name `json:"tags,omitempty"`
	// PublicAddress gives the instance an external IP address.
	// +optional
	PublicAddress bool `json:"publicAddress,omitempty"`
	// ServiceAccount is the e-mail address of the Google service account that the instance acts as. By default the
	// instance has none.
	// +optional
	// +kubebuilder:validation:MaxLength=254
	// +kubebuilder:validation:Pattern=`^[-a-z0-9.]+@[-a-z0-9.]+$`
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Unshielded stops the controller from asking for Secure Boot, the vTPM and integrity monitoring. It is for images
	// that do not support them.
	// +optional
	Unshielded bool `json:"unshielded,omitempty"`

	// PodNetwork is the CNI plugin to install. A control plane must set it, and a node must not.
	// +optional
	PodNetwork *PodNetwork `json:"podNetwork,omitempty"`
	// ClusterLabels are set on the ManagedCluster when it joins. Only a control plane may have them.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	ClusterLabels map[string]string `json:"clusterLabels,omitempty"`
}

// PodNetwork names the manifests of a CNI plugin.
type PodNetwork struct {
	// URL is the HTTPS address from which the control plane downloads the manifests.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https://[!-~]+$`
	URL string `json:"url"`
	// SHA256, if set, is the hash that the downloaded file must have, in hexadecimal.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	SHA256 string `json:"sha256,omitempty"`
	// CIDR is the IPv4 range from which pods get their addresses.
	// +kubebuilder:validation:MaxLength=43
	// +kubebuilder:validation:Format=cidr
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9.]+/([89]|1[0-9]|2[0-4])$')",message="kubeadm gives each node a /24 of it: use an IPv4 range from /8 to /24, such as 10.244.0.0/16"
	CIDR string `json:"cidr"`
}

// Status holds everything that the controller remembers about a machine, except for its token, which is in a Secret.
type Status struct {
	// Conditions holds the Ready condition.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Instance is set from before the controller asks Google for an instance until it knows that there is none.
	// +optional
	Instance *Instance `json:"instance,omitempty"`
	// Replacing is true from when a node's outdated instance is deleted until its replacement has joined.
	// +optional
	Replacing bool `json:"replacing,omitempty"`
	// Failure describes the latest error. It stays until a retry succeeds.
	// +optional
	Failure *Failure `json:"failure,omitempty"`
}

// Instance records one attempt to create an instance, and its result.
type Instance struct {
	// Project is the Google Cloud project in which the instance was requested.
	Project string `json:"project"`
	// Zone is the instance's zone. It differs from the spec's while a node waits to be replaced.
	Zone string `json:"zone"`
	// RequestID is sent with every insert request of this attempt, so that Google carries out only one of them.
	RequestID string `json:"requestID"`
	// SpecHash is the hash of the spec from which the instance was requested.
	SpecHash string `json:"specHash"`
	// TokenExpires is the latest time at which the instance can join.
	TokenExpires metav1.Time `json:"tokenExpires"`
	// SentAt is when the controller last sent an insert request that Google may have accepted.
	// +optional
	SentAt *metav1.Time `json:"sentAt,omitempty"`
	// Operation names the Compute Engine operation in progress. It is the insert while Created is false, and a deletion
	// afterwards.
	// +optional
	Operation string `json:"operation,omitempty"`
	// Created is true once the instance is known to have been created.
	// +optional
	Created bool `json:"created,omitempty"`
	// Joined is true once a control plane has joined the hub, or a node has joined its cluster.
	// +optional
	Joined bool `json:"joined,omitempty"`
	// TokenRevoked is true once the token in the instance's start-up script has been revoked.
	// +optional
	TokenRevoked bool `json:"tokenRevoked,omitempty"`
	// ID is the unique number that Google gave the instance.
	// +optional
	ID string `json:"id,omitempty"`
	// NodeName is the name of the Kubernetes Node and of the boot disk. It differs for each instance, so that deleting
	// an old instance's Node can never delete that of its replacement.
	NodeName string `json:"nodeName"`
	// InternalIP is the instance's address in its VPC network.
	// +optional
	InternalIP string `json:"internalIP,omitempty"`
	// ExternalIP is the instance's public address, if it has one.
	// +optional
	ExternalIP string `json:"externalIP,omitempty"`
}

// Failure describes the latest of one or more consecutive errors.
type Failure struct {
	// Message is the text of the latest error.
	Message string `json:"message"`
	// Count is the number of consecutive errors.
	Count int32 `json:"count"`
	// RetryAt is when the controller tries again. Editing or deleting the machine ends the wait.
	RetryAt metav1.Time `json:"retryAt"`
}
