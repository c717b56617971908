package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterTunnel says which replica of the gateway holds a cluster's tunnel, or
// since when none does. It has the cluster's name. Only the hub writes it.
//
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=Replica,type=string,JSONPath=`.spec.replica`
// +kubebuilder:printcolumn:name=Connected,type=date,JSONPath=`.spec.connectedAt`
// +kubebuilder:printcolumn:name=Disconnected,type=date,JSONPath=`.spec.disconnectedAt`
type ClusterTunnel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterTunnelSpec `json:"spec"`
}

// ClusterTunnelSpec describes a cluster's latest tunnel.
type ClusterTunnelSpec struct {
	// Replica is the host and port at which other replicas reach the one that took the tunnel.
	Replica     string      `json:"replica"`
	ConnectedAt metav1.Time `json:"connectedAt"`
	// DisconnectedAt is when the hub found the tunnel gone.
	// +optional
	DisconnectedAt *metav1.Time `json:"disconnectedAt,omitempty"`
}
