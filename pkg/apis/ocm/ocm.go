// Package ocm holds the names that Open Cluster Management's protocol fixes
// but its API module does not export.
package ocm

// Where things are installed.
const (
	// HubNamespace holds the hub's pods and the bootstrap ServiceAccount.
	HubNamespace = "open-cluster-management"
	// AgentNamespace holds the agent's pods and Secrets on a managed cluster.
	AgentNamespace = "open-cluster-management-agent"
	// BootstrapServiceAccount is the ServiceAccount as which a join token authenticates, and BootstrapUser is its user
	// name.
	BootstrapServiceAccount = "agent-registration-bootstrap"
	BootstrapUser           = "system:serviceaccount:" + HubNamespace + ":" + BootstrapServiceAccount
	// BootstrapGroup is the group of the Kubernetes bootstrap tokens that `clusteradm` creates for joining.
	BootstrapGroup = "system:bootstrappers:managedcluster"
	// LeaseName names the Lease that an agent renews as its heartbeat, in its cluster's namespace on the hub.
	LeaseName = "managed-cluster-lease"
)

// The Leases that replicas use for leader election. The first three have the names that the stock agent uses.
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

// The ClusterRoles on the hub that all agents share. The role and bindings of a single cluster are named with
// ClusterRolePrefix followed by the cluster's name.
const (
	ClusterRolePrefix = "open-cluster-management:managedcluster:"
	RegistrationRole  = ClusterRolePrefix + "registration"
	WorkRole          = ClusterRolePrefix + "work"
)

// ConditionCertificateRotated says whether the certificate of a cluster or an add-on is being renewed in time.
const ConditionCertificateRotated = "ClusterCertificateRotated"

// LabelAddOn is set on a CSR, and names the add-on that the certificate is for.
const LabelAddOn = "open-cluster-management.io/addon-name"

// NotOfAnAddOn is a label selector that leaves out the CSRs of add-ons, so that only those of agents remain.
const NotOfAnAddOn = "!" + LabelAddOn

// LeaseGraceFactor is how many heartbeats a cluster may miss before its Available condition becomes Unknown.
const LeaseGraceFactor = 5
