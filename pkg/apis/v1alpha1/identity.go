package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PendingSecret holds, on a managed cluster, the key and agent name of a
// request that has no certificate yet, so that a restart asks for nothing new.
const PendingSecret = "hub-kubeconfig-pending"

// ReasonIdentityRetired is the reason with which the hub denies a request for
// a retired user. The agent answers by taking a new name.
const ReasonIdentityRetired = "IdentityRetired"

// Further reasons of the hub's own answers to a CSR.
const (
	// ReasonKeyProven approves a request for a key that the name's holder already has.
	ReasonKeyProven = "KeyProven"
	// ReasonInvited approves a request that a token or a client id admits.
	ReasonInvited = "Invited"
	// ReasonNotInvited denies a request that goes beyond its token's terms.
	ReasonNotInvited = "NotInvited"
	// ReasonInvalidRequest denies a CSR from a token or an agent that is not a
	// well-formed request of an agent or an add-on.
	ReasonInvalidRequest = "InvalidRequest"
	// ReasonRenewal approves the renewal of the holder's certificate. A stock hub gives the same reason.
	ReasonRenewal = "AutoApprovedByHubCSRApprovingController"
)

// AnnotationCertificate, on a CSR, is the PEM certificate with which the agent
// submitted it. An agent shows its certificate to a hub that has never admitted it.
const AnnotationCertificate = "spokelet.io/certificate"

// ClusterIdentity records which certificate user holds a cluster's rights,
// and which ones never will again. It has the cluster's name, and outlives
// the ManagedCluster because certificates cannot be revoked. The hub writes
// it, and so does `spokectl accept` while the hub's controller is down.
//
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=User,type=string,JSONPath=`.spec.user`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterIdentitySpec `json:"spec"`
}

// ClusterIdentitySpec is the record of one cluster name.
type ClusterIdentitySpec struct {
	// User is the common name of the certificate that holds the rights, if any does.
	// +optional
	User string `json:"user,omitempty"`
	// ClusterUID is the ManagedCluster that User was bound to. Another of the
	// same name does not inherit the user.
	// +optional
	ClusterUID types.UID `json:"clusterUID,omitempty"`
	// HubUID is that of the hub's namespace kube-system. On another hub, the
	// record was restored from a backup, and ClusterUID means nothing.
	// +optional
	HubUID types.UID `json:"hubUID,omitempty"`
	// Keys are the fingerprints of User's last two keys, either of which proves
	// who it is. The agent may never have received the later one's certificate.
	// +optional
	Keys []string `json:"keys,omitempty"`
	// Retired lists users that were replaced, or whose cluster was deleted.
	// +optional
	Retired []string `json:"retired,omitempty"`
}
