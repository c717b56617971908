// Package v1beta1 holds ManagedClusterInfo. The fields that Open Cluster
// Management's foundation add-on also has carry the same names.
//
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

// Label marks the objects that Spokelet's hub made. No others are written.
const Label = "spokelet.io/cluster-info"

// ManagedClusterInfo has its cluster's name, in that cluster's namespace. The
// hub writes the spec, and the agent the status.
//
// +kubebuilder:resource:path=managedclusterinfos
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Distribution,type=string,JSONPath=`.status.kubeVendor`
// +kubebuilder:printcolumn:name=Cloud,type=string,JSONPath=`.status.cloudVendor`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodeCount`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.readyNodeCount`
type ManagedClusterInfo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec Spec `json:"spec,omitzero"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// Spec is what the hub tells the agent.
type Spec struct {
	// LoggingCA is the PEM bundle under which the agent's TLS port takes client certificates.
	// +optional
	LoggingCA []byte `json:"loggingCA,omitempty"`
}

// Status is what the agent last reported.
type Status struct {
	Facts    `json:",inline"`
	Endpoint `json:",inline"`
}

// Endpoint is where the agent says that its TLS port can be reached.
type Endpoint struct {
	// +optional
	Address Address `json:"loggingEndpoint,omitzero"`
	// +optional
	Port Port `json:"loggingPort,omitzero"`
}

// Address is the host of an Endpoint.
type Address struct {
	IP string `json:"ip"`
}

// Port is the port of an Endpoint.
type Port struct {
	Port int32 `json:"port"`
}

// Facts describe a cluster. They are also the answer of the agent's /clusterinfo.
type Facts struct {
	ClusterID    string `json:"clusterID,omitempty"`
	Version      string `json:"version,omitempty"`
	KubeVendor   string `json:"kubeVendor,omitempty"`
	CloudVendor  string `json:"cloudVendor,omitempty"`
	AgentVersion string `json:"agentVersion,omitempty"`
	// NodeCount and ReadyNodeCount also count the nodes that NodeList has no room for.
	// +optional
	NodeCount int32 `json:"nodeCount"`
	// +optional
	ReadyNodeCount int32 `json:"readyNodeCount"`
	// NodeList has the nodes that are not ready first.
	NodeList []Node  `json:"nodeList,omitempty"`
	Claims   []Claim `json:"claims,omitempty"`
}

// RolePrefix starts the label of each of a node's roles.
const RolePrefix = "node-role.kubernetes.io/"

// Node is a summary of one node.
type Node struct {
	Name string `json:"name"`
	// Labels are only those of its roles, machine type and place.
	Labels   map[string]string `json:"labels,omitempty"`
	Capacity Capacity          `json:"capacity"`
	// Conditions hold only Ready.
	Conditions []Condition `json:"conditions,omitempty"`
}

// Capacity holds quantities, as Kubernetes writes them.
type Capacity struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
}

// Condition is one condition of a node.
type Condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// Claim is one ClusterClaim.
type Claim struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
