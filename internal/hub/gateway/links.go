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

// idleStreams are kept for each cluster, so that most requests open none.
const idleStreams = 8

// link is this replica's dealings with one agent, for as long as the hub admits it.
type link struct {
	user string
	// life ends, and with it the tunnel and every request, when the agent is no longer admitted.
	life context.Context
	end  context.CancelFunc

	tunnel atomic.Pointer[heldTunnel]
	direct *http.Transport
}

type heldTunnel struct {
	session   *yamux.Session
	transport *http.Transport
	since     metav1.Time
	// recorded says that the cluster's record has named this tunnel. Only recordLoop touches it.
	recorded bool
}

func accepted(cluster *clusterv1.ManagedCluster) bool {
	return cluster != nil && cluster.DeletionTimestamp == nil && cluster.Spec.HubAcceptsClient
}

// admitted returns the one user who may speak for a cluster, or "".
func admitted(cluster *clusterv1.ManagedCluster, identity *v1alpha1.ClusterIdentity) string {
	if !accepted(cluster) || identity == nil || identity.Spec.ClusterUID != cluster.UID {
		return ""
	}
	return identity.Spec.User
}

// review ends the link of an agent that is no longer admitted, and returns the link that is left, if any.
func (g *gateway) review(cluster string) *link {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prune(cluster)
	return g.links[cluster]
}

// prune needs g.mu. It returns the admitted user.
func (g *gateway) prune(cluster string) string {
	user := admitted(g.clusters.Get("", cluster), g.identities.Get("", cluster))
	if l := g.links[cluster]; l != nil && l.user != user {
		l.end()
		l.direct.CloseIdleConnections()
		delete(g.links, cluster)
	}
	return user
}

// link returns the link to a cluster's agent, or nil if none is admitted.
func (g *gateway) link(cluster string) *link {
	g.mu.Lock()
	defer g.mu.Unlock()
	if user := g.prune(cluster); user != "" && g.links[cluster] == nil {
		l := &link{user: user, direct: g.directTransport(user)}
		l.life, l.end = context.WithCancel(context.Background())
		g.links[cluster] = l
	}
	return g.links[cluster]
}

// serveTunnel opens a tunnel. RBAC alone would also let the hub's administrators in.
func (g *gateway) serveTunnel(w http.ResponseWriter, r *http.Request, cluster string) {
	l := g.link(cluster)
	if l == nil || l.user != auth.Caller(r.Context()).GetName() {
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
	// An agent opens a new tunnel only once it has given up on the last.
	if old := l.tunnel.Swap(held); old != nil {
		_ = old.session.Close()
	}
	openTunnels.Inc()
	g.recordLoop.Add(cluster)
	// Returning frees the request, and a stack that the handshake has grown.
	go g.hold(l, held, cluster)
}

func (g *gateway) hold(l *link, held *heldTunnel, cluster string) {
	select {
	case <-held.session.CloseChan():
	case <-l.life.Done():
	case <-g.stopped:
	}
	l.tunnel.CompareAndSwap(held, nil)
	_ = held.session.Close()
	openTunnels.Dec()
	g.recordLoop.Add(cluster)
	g.log.Info("a tunnel has closed", zap.String("cluster", cluster))
}

func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: idleStreams, IdleConnTimeout: relay.IdleTimeout, DisableCompression: true}
}
