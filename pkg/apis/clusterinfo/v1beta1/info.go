// Package v1beta1 holds ManagedClusterInfo, which describes a managed cluster and its nodes. Open Cluster
// Management's foundation add-on defines the same resource, and the fields that both have carry the same names.
//
// +kubebuilder:object:generate=true
// +groupName=internal.open-cluster-management.io
package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Where ManagedClusterInfos are served.
const (
	Group    = "internal.open-cluster-management.io"
	Version  = "v1beta1"
	Kind     = "ManagedClusterInfo"
	Resource = "managedclusterinfos"
)

// Label marks the ManagedClusterInfos that Spokelet's hub created. Spokelet never writes one without this label.
const Label = "spokelet.io/cluster-info"

// ManagedClusterInfo describes one managed cluster. It has the cluster's name, and is in the cluster's namespace on
// the hub.
//
// +kubebuilder:resource:path=managedclusterinfos
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Distribution,type=string,JSONPath=`.status.kubeVendor`
// +kubebuilder:printcolumn:name=Cloud,type=string,JSONPath=`.status.cloudVendor`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodeCount`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.readyNodeCount`
// +kubebuilder:object:root=true
type ManagedClusterInfo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is written by the hub.
	// +optional
	Spec Spec `json:"spec,omitzero"`
	// Status is written by the agent.
	// +optional
	Status Status `json:"status,omitzero"`
}

// ManagedClusterInfoList is the API server's answer to a request that lists ManagedClusterInfo objects.
//
// +kubebuilder:object:root=true
type ManagedClusterInfoList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items holds the listed objects.
	Items []ManagedClusterInfo `json:"items"`
}

// Spec is what the hub tells the agent.
type Spec struct {
	// LoggingCA is a PEM bundle of the CAs whose client certificates the agent's TLS port accepts.
	// +optional
	LoggingCA []byte `json:"loggingCA,omitempty"`
}

// Status is what the agent last reported.
type Status struct {
	Facts    `json:",inline"`
	Endpoint `json:",inline"`
}

// Endpoint is the address that the agent advertises for its TLS port. It is empty if the agent advertises none.
type Endpoint struct {
	// Address holds the IP address.
	// +optional
	Address Address `json:"loggingEndpoint,omitzero"`
	// Port holds the port number.
	// +optional
	Port Port `json:"loggingPort,omitzero"`
}

// Address is the host of an Endpoint.
type Address struct {
	// IP is an IPv4 or IPv6 address. The hub does not dial host names.
	IP string `json:"ip"`
}

// Port is the port of an Endpoint.
type Port struct {
	// Port is a TCP port number.
	Port int32 `json:"port"`
}

// Facts describes a cluster. The agent also serves it at /clusterinfo.
type Facts struct {
	// ClusterID identifies the cluster independently of its name on the hub.
	ClusterID string `json:"clusterID,omitempty"`
	// Version is the cluster's Kubernetes version.
	Version string `json:"version,omitempty"`
	// KubeVendor names the Kubernetes distribution.
	KubeVendor string `json:"kubeVendor,omitempty"`
	// CloudVendor names the cloud provider on which the nodes run.
	CloudVendor string `json:"cloudVendor,omitempty"`
	// AgentVersion is the version of Spokelet's agent.
	AgentVersion string `json:"agentVersion,omitempty"`
	// NodeCount is the number of nodes, including those that did not fit into NodeList.
	// +optional
	NodeCount int32 `json:"nodeCount"`
	// ReadyNodeCount is the number of ready nodes, including those that did not fit into NodeList.
	// +optional
	ReadyNodeCount int32 `json:"readyNodeCount"`
	// NodeList summarizes a limited number of nodes. Those that are not ready come first.
	NodeList []Node `json:"nodeList,omitempty"`
	// Claims lists the cluster's ClusterClaims.
	Claims []Claim `json:"claims,omitempty"`
}

// RolePrefix is the prefix of the labels that give a node its roles.
const RolePrefix = "node-role.kubernetes.io/"

// Node is a summary of one node.
type Node struct {
	// Name is the name of the Node.
	Name string `json:"name"`
	// Labels holds only the labels for the node's roles, machine type and location.
	Labels map[string]string `json:"labels,omitempty"`
	// Capacity is the node's total CPU and memory.
	Capacity Capacity `json:"capacity"`
	// Conditions holds only the node's Ready condition.
	Conditions []Condition `json:"conditions,omitempty"`
}

// Capacity holds a node's resources, in the notation of Kubernetes quantities.
type Capacity struct {
	// CPU is the number of cores, such as "4".
	CPU string `json:"cpu,omitempty"`
	// Memory is the amount of memory, such as "16Gi".
	Memory string `json:"memory,omitempty"`
}

// Condition is one condition of a node.
type Condition struct {
	// Type is the type of the condition, such as "Ready".
	Type string `json:"type"`
	// Status is "True", "False" or "Unknown".
	Status string `json:"status"`
}

// Claim is one ClusterClaim.
type Claim struct {
	// Name is the name of the ClusterClaim.
	Name string `json:"name"`
	// Value is the ClusterClaim's spec.value.
	Value string `json:"value"`
}
