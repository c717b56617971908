package v1alpha1

// Names for the optional contents of the agent's bootstrap Secret.
const (
	// FallbackContext, followed by 1, 2 and so on, names the kubeconfig contexts for the hub's other addresses.
	FallbackContext = "fallback-"
	// KeyClientID is the key under which the Secret holds the agent's client id.
	KeyClientID = "client-id"
)

// AnnotationBootstrap on the agent's hub Secret holds the digest of the last bootstrap kubeconfig that the agent
// has dealt with. A retired agent joins again only when it gets a bootstrap kubeconfig with a different digest.
const AnnotationBootstrap = "spokelet.io/bootstrap"

// A client id is a secret with which an agent proves that it belongs to a ManagedCluster that was created in
// advance. The hub stores only a public key that is derived from it.
const (
	// LabelClientKey, on a ManagedCluster, holds the public key of the cluster's client id.
	LabelClientKey = "spokelet.io/client-key"
	// AnnotationClientProof, on a CSR, holds a signature of the request that was made with the client id.
	AnnotationClientProof = "spokelet.io/client-proof"
)

// The ConfigMaps in the hub's namespace kube-public from which agents learn its CAs.
const (
	// HubCAConfigMap is written by the hub's operator. If it exists, agents ignore RootCAConfigMap.
	HubCAConfigMap = "hub-ca"
	// RootCAConfigMap is maintained by Kubernetes.
	RootCAConfigMap = "kube-root-ca.crt"
	// KeyCA is the key of the PEM bundle in both ConfigMaps.
	KeyCA = "ca.crt"
)

// The ClusterClaims that a cluster reports while its hub publishes several CAs. Their values are fingerprints of
// CAs, separated by spaces.
const (
	// ClaimTrustedCAs lists the published CAs that the agent trusts.
	ClaimTrustedCAs = "trusted-cas.spokelet.io"
	// ClaimIssuer names the CA that issued the agent's certificate, if it is one of the published CAs.
	ClaimIssuer = "issuer.spokelet.io"
)
