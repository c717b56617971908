package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PendingSecret names a Secret on a managed cluster. It holds the private key and the agent name of a CSR that has
// no certificate yet, so that an agent that restarts does not submit a second CSR.
const PendingSecret = "hub-kubeconfig-pending"

// ReasonIdentityRetired is the reason with which the hub denies a CSR for a retired user. The agent then chooses a
// new agent name and asks again.
const ReasonIdentityRetired = "IdentityRetired"

// The other reasons with which the hub approves or denies a CSR.
const (
	// ReasonKeyProven approves a CSR for a key that the holder of the cluster's name is known to have.
	ReasonKeyProven = "KeyProven"
	// ReasonInvited approves a CSR because its join token or client id lets the cluster be accepted automatically.
	ReasonInvited = "Invited"
	// ReasonNotInvited denies a CSR that asks for more than its join token allows.
	ReasonNotInvited = "NotInvited"
	// ReasonInvalidRequest denies a CSR that a join token or an agent submitted, and that is not a well-formed request
	// for the certificate of an agent or an add-on.
	ReasonInvalidRequest = "InvalidRequest"
	// ReasonRenewal approves a CSR that renews the holder's certificate. A stock hub gives the same reason.
	ReasonRenewal = "AutoApprovedByHubCSRApprovingController"
)

// AnnotationCertificate on a CSR holds the PEM certificate with which the agent authenticated when it submitted
// the CSR. The agent uses it to show its certificate to a hub that has no record of it.
const AnnotationCertificate = "spokelet.io/certificate"

// ClusterIdentity records the holder of a cluster's name, which is the one certificate user that has the cluster's
// rights on the hub. It also lists the users that must never hold the name again. It has the same name as the
// ManagedCluster, and outlives it because certificates cannot be revoked. The hub writes it, and so does `spokectl
// accept` while the hub's controller is down.
//
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=User,type=string,JSONPath=`.spec.user`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:object:root=true
type ClusterIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the record itself.
	Spec ClusterIdentitySpec `json:"spec"`
}

// ClusterIdentityList is the API server's answer to a request that lists ClusterIdentity objects.
//
// +kubebuilder:object:root=true
type ClusterIdentityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items holds the listed objects.
	Items []ClusterIdentity `json:"items"`
}

// ClusterIdentitySpec records the current and former holders of one cluster name.
type ClusterIdentitySpec struct {
	// User is the common name in the holder's certificate. It is empty while the name has no holder.
	// +optional
	User string `json:"user,omitempty"`
	// ClusterUID is the UID of the ManagedCluster that User was bound to. A later ManagedCluster with the same name
	// does not inherit the user.
	// +optional
	ClusterUID types.UID `json:"clusterUID,omitempty"`
	// HubUID is the UID of the hub's kube-system namespace. If it differs from the current one, this object was
	// restored from another hub's backup, and ClusterUID is ignored.
	// +optional
	HubUID types.UID `json:"hubUID,omitempty"`
	// Keys holds the fingerprints of User's two most recent public keys. Either one identifies the holder, because the
	// agent may never have received the certificate for the newer key.
	// +optional
	Keys []string `json:"keys,omitempty"`
	// Retired lists the users that can never hold the name again, because they were replaced or their ManagedCluster
	// was deleted.
	// +optional
	Retired []string `json:"retired,omitempty"`
}
