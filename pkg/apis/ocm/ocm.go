// Package ocm holds the names that Open Cluster Management's protocol fixes
// but its API module does not export.
package ocm

// Where things are installed.
const (
	// HubNamespace holds the hub's pods and the bootstrap ServiceAccount.
	HubNamespace = "open-cluster-management"
	// AgentNamespace holds the agent's pods and Secrets on a managed cluster.
	AgentNamespace = "open-cluster-management-agent"
	// BootstrapServiceAccount is the identity of a join token.
	BootstrapServiceAccount = "agent-registration-bootstrap"
	BootstrapUser           = "system:serviceaccount:" + HubNamespace + ":" + BootstrapServiceAccount
	// BootstrapGroup has the Kubernetes bootstrap tokens that `clusteradm` makes for joining.
	BootstrapGroup = "system:bootstrappers:managedcluster"
	// LeaseName names the heartbeat in a cluster's namespace on the hub.
	LeaseName = "managed-cluster-lease"
)

// The Leases on which replicas elect a leader. The first three have the stock names.
const (
	AgentLock        = "klusterlet-agent-lock"
	RegistrationLock = "registration-agent-lock"
	WorkLock         = "work-agent-lock"
	ProxyLock        = "spokelet-proxy-lock"
	HubLock          = "spokelet-hub-lock"
)

// The agent's Secrets, and their keys besides tls.crt and tls.key.
const (
	BootstrapSecret = "bootstrap-hub-kubeconfig"
	HubSecret       = "hub-kubeconfig-secret"

	KeyKubeconfig  = "kubeconfig"
	KeyClusterName = "cluster-name"
	KeyAgentName   = "agent-name"
)

// Shared ClusterRoles on the hub. A cluster's own role and bindings carry
// ClusterRolePrefix and its name.
const (
	ClusterRolePrefix = "open-cluster-management:managedcluster:"
	RegistrationRole  = ClusterRolePrefix + "registration"
	WorkRole          = ClusterRolePrefix + "work"
)

// ConditionCertificateRotated says of a cluster or an add-on whether its certificate is being kept current.
const ConditionCertificateRotated = "ClusterCertificateRotated"

// LabelAddOn, on a CSR, names the add-on that the certificate is for.
const LabelAddOn = "open-cluster-management.io/addon-name"

// NotOfAnAddOn selects, among a cluster's CSRs, those of its agent.
const NotOfAnAddOn = "!" + LabelAddOn

// LeaseGraceFactor is how many periods may pass in silence before a cluster is Unknown.
const LeaseGraceFactor = 5
