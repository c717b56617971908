package gateway

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/hashicorp/yamux"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/proxy/relay"
	"github.com/spokelet/spokelet/pkg/proxy/tunnel"
)

// idleStreams is how many idle streams are kept for each cluster, so that most requests need not open one.
const idleStreams = 8

// agentAccess holds the ways in which this replica can reach one cluster's agent. It lasts for as long as the
// cluster is accepted and user holds its name.
type agentAccess struct {
	user string
	// ctx is cancelled when the agent loses its rights. That closes the tunnel, and ends every request in progress.
	ctx    context.Context
	cancel context.CancelFunc

	tunnel atomic.Pointer[heldTunnel]
	// direct reaches the agent's TLS port, for a cluster that has no tunnel.
	direct *http.Transport
}

type heldTunnel struct {
	session   *yamux.Session
	transport *http.Transport
	since     metav1.Time
	// recorded says that this tunnel has been written to the cluster's ClusterTunnel. Only recordLoop uses it.
	recorded bool
}

func accepted(cluster *clusterv1.ManagedCluster) bool {
	return cluster != nil && cluster.DeletionTimestamp == nil && cluster.Spec.HubAcceptsClient
}

// acceptedHolder returns the user that holds a cluster's name, or "" if there is none or the cluster is not
// accepted.
func acceptedHolder(cluster *clusterv1.ManagedCluster, identity *v1alpha1.ClusterIdentity) string {
	if !accepted(cluster) || identity == nil || identity.Spec.ClusterUID != cluster.UID {
		return ""
	}
	return identity.Spec.User
}

// currentAgent disconnects a cluster's agent if it has lost its rights. It returns the agentAccess that remains, or
// nil.
func (g *gateway) currentAgent(cluster string) *agentAccess {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dropFormerHolder(cluster)
	return g.agents[cluster]
}

// dropFormerHolder disconnects a cluster's agent unless it is the accepted holder, and returns that holder. The
// caller must hold g.mu.
func (g *gateway) dropFormerHolder(cluster string) string {
	user := acceptedHolder(g.clusters.Get("", cluster), g.identities.Get("", cluster))
	if agent := g.agents[cluster]; agent != nil && agent.user != user {
		agent.cancel()
		agent.direct.CloseIdleConnections()
		delete(g.agents, cluster)
	}
	return user
}

// ensureAgent is like currentAgent, but creates the agentAccess if the cluster has an accepted holder.
func (g *gateway) ensureAgent(cluster string) *agentAccess {
	g.mu.Lock()
	defer g.mu.Unlock()
	if user := g.dropFormerHolder(cluster); user != "" && g.agents[cluster] == nil {
		agent := &agentAccess{user: user, direct: g.directTransport(user)}
		agent.ctx, agent.cancel = context.WithCancel(context.Background())
		g.agents[cluster] = agent
	}
	return g.agents[cluster]
}

// serveTunnel accepts an agent's tunnel. It compares the caller with the holder of the cluster's name, because RBAC
// alone would also allow the hub's administrators.
func (g *gateway) serveTunnel(w http.ResponseWriter, r *http.Request, cluster string) {
	agent := g.ensureAgent(cluster)
	if agent == nil || agent.user != auth.Caller(r.Context()).GetName() {
		auth.Refuse(w, http.StatusForbidden, "only the accepted agent of cluster %s may open its tunnel", cluster)
		return
	}
	session, err := tunnel.Accept(w, r)
	if err != nil {
		g.log.Warn("a tunnel did not open", zap.String("cluster", cluster), zap.Error(err))
		return
	}
	held := &heldTunnel{session: session, since: metav1.Now().Rfc3339Copy(), transport: newTransport()}
	held.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return session.Open() }
	// An agent opens a new tunnel only after it has given up on the previous one.
	if old := agent.tunnel.Swap(held); old != nil {
		_ = old.session.Close()
	}
	openTunnels.Inc()
	g.recordLoop.Add(cluster)
	// Wait in a new goroutine. Returning frees the request, and this goroutine's stack, which the TLS handshake has
	// grown.
	go g.closeWhenDone(agent, held, cluster)
}

func (g *gateway) closeWhenDone(agent *agentAccess, held *heldTunnel, cluster string) {
	select {
	case <-held.session.CloseChan():
	case <-agent.ctx.Done():
	case <-g.stopped:
	}
	agent.tunnel.CompareAndSwap(held, nil)
	_ = held.session.Close()
	openTunnels.Dec()
	g.recordLoop.Add(cluster)
	g.log.Info("a tunnel has closed", zap.String("cluster", cluster))
}

func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: idleStreams, IdleConnTimeout: relay.IdleTimeout, DisableCompression: true}
}
