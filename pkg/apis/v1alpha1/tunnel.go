package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterTunnel records which replica of the gateway holds a cluster's tunnel, or since when the tunnel has been
// closed. It has the same name as the ManagedCluster. Only the hub writes it.
//
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=Replica,type=string,JSONPath=`.spec.replica`
// +kubebuilder:printcolumn:name=Connected,type=date,JSONPath=`.spec.connectedAt`
// +kubebuilder:printcolumn:name=Disconnected,type=date,JSONPath=`.spec.disconnectedAt`
// +kubebuilder:object:root=true
type ClusterTunnel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the cluster's latest tunnel.
	Spec ClusterTunnelSpec `json:"spec"`
}

// ClusterTunnelList is the API server's answer to a request that lists ClusterTunnel objects.
//
// +kubebuilder:object:root=true
type ClusterTunnelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items holds the listed objects.
	Items []ClusterTunnel `json:"items"`
}

// ClusterTunnelSpec describes a cluster's latest tunnel.
type ClusterTunnelSpec struct {
	// Replica is the host and port of the gateway replica that accepted the tunnel, as other replicas reach it.
	Replica string `json:"replica"`
	// ConnectedAt is when the agent opened the tunnel.
	ConnectedAt metav1.Time `json:"connectedAt"`
	// DisconnectedAt is when the hub noticed that the tunnel had closed. It is unset while the tunnel is open.
	// +optional
	DisconnectedAt *metav1.Time `json:"disconnectedAt,omitempty"`
}
