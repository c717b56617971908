// Package proxyapi holds the names that the gateway, the agent's proxy and
// their callers agree on.
package proxyapi

// The aggregated API on the hub.
const (
	Group   = "proxy.spokelet.io"
	Version = "v1"
	// Root is the path of its discovery document.
	Root     = "/apis/" + Group + "/" + Version
	Resource = "clusters"
)

// The subresources of a cluster.
const (
	Info   = "info"
	Log    = "log"
	Proxy  = "proxy"
	Tunnel = "tunnel"
)

// The first path segment of each of the agent's routes.
const (
	AgentInfo = "clusterinfo"
	AgentLogs = "containerLogs"
	AgentAPI  = "proxy"
)

const (
	// Gateway names the gateway's Service and Secret, and is the common name of its certificate.
	Gateway = "spokelet-gateway"
	// AgentServerName asks an agent, in a TLS handshake, for the certificate that the hub issued to it.
	AgentServerName = "agent.spokelet.invalid"
	// CallerPrefix starts the user and the groups that a caller from the hub has on a cluster.
	CallerPrefix = "hub:"
)

// Path returns where the hub serves a subresource of a cluster.
func Path(cluster, subresource string) string {
	if subresource == Tunnel {
		// The hub's API server must take a tunnel for a watch. Any other
		// request holds a seat of API Priority and Fairness for as long as it lasts.
		return Root + "/watch/" + Resource + "/" + cluster + "/" + Tunnel
	}
	return Root + "/" + Resource + "/" + cluster + "/" + subresource
}
