package v1alpha1

// What a bootstrap Secret may hold besides one way to the hub.
const (
	// FallbackContext, with 1, 2 and so on, names the kubeconfig's contexts that lead to the hub's further addresses.
	FallbackContext = "fallback-"
	// KeyClientID is the key of the agent's client id.
	KeyClientID = "client-id"
)

// AnnotationBootstrap is, on the hub Secret, the digest of the last bootstrap
// kubeconfig that the credential has answered for. Only another makes a retired agent join anew.
const AnnotationBootstrap = "spokelet.io/bootstrap"

// A client id is a secret. The hub has only a public key that follows from it.
const (
	// LabelClientKey, on a ManagedCluster, is that key.
	LabelClientKey = "spokelet.io/client-key"
	// AnnotationClientProof, on a CSR, is its signature of the request.
	AnnotationClientProof = "spokelet.io/client-proof"
)

// The ConfigMaps in the hub's namespace kube-public from which agents learn its CAs.
const (
	// HubCAConfigMap is the operator's, and takes the place of RootCAConfigMap.
	HubCAConfigMap = "hub-ca"
	// RootCAConfigMap is the one that Kubernetes keeps.
	RootCAConfigMap = "kube-root-ca.crt"
	KeyCA           = "ca.crt"
)

// Claims that a cluster has while its hub publishes several CAs. They hold fingerprints, separated by spaces.
const (
	ClaimTrustedCAs = "trusted-cas.spokelet.io"
	// ClaimIssuer is the CA of the agent's certificate, if that is among them.
	ClaimIssuer = "issuer.spokelet.io"
)
