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
	// LeaseName names the heartbeat in a cluster's namespace on the hub.
	LeaseName = "managed-cluster-lease"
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

// Heartbeat timing.
const (
	// DefaultLeaseSeconds applies where a ManagedCluster sets no period.
	DefaultLeaseSeconds = 60
	// LeaseGraceFactor is how many periods may pass before a cluster is Unknown.
	LeaseGraceFactor = 5
)
