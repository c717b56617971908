package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/test/harness"
)

// stormPatience outlasts the 45 s in which HTTP/2 finds that a connection is dead, and the backoffs after it.
const stormPatience = 2 * time.Minute

// stormFleet is a hub of two replicas with two clusters, on two control planes:
// the second cluster is the hub's own. Each process reaches each API server
// through a proxy of its own.
type stormFleet struct {
	t        *testing.T
	hub      *plane
	replicas []*harness.Daemon
	clusters []*stormCluster
	proxies  map[string]*harness.FaultProxy
	// steady never misses a heartbeat, and has no agent that would undo a false Unknown.
	steady *member

	story []string
}

// stormCluster is one of the fleet's managed clusters, with what the test remembers about it.
type stormCluster struct {
	*member
	toHub   *harness.FaultProxy
	skew    time.Duration
	renews  bool
	witness *stormWitness
	// restored says that a restore may have left objects over, which have not been pruned yet.
	restored bool
	// user and uid are its first identity.
	user string
	uid  types.UID
}

func (c *stormCluster) process() string { return "the agent of " + c.name }

// newStormFleet has one agent renew its certificate again and again. The other
// does not, because the reconnection would mend whatever had got stuck.
func newStormFleet(t *testing.T, renewing int) *stormFleet {
	planes := startStormPlanes(t, "hub", "edge")
	f := &stormFleet{t: t, hub: planes[0], proxies: map[string]*harness.FaultProxy{}}
	for i := range 2 {
		port, err := sandbox.FreePort()
		require.NoError(t, err)
		gateway, name := fmt.Sprint("127.0.0.1:", port), fmt.Sprint("replica-", i)
		if i == 0 {
			f.hub.mustSpokectl(t, "init", "--external", "--gateway-addr", gateway)
		}
		kubeconfig := f.hub.kubeconfigVia(t, f.proxy(name+" to hub", f.hub).URL,
			"system:serviceaccount:"+ocm.HubNamespace+":spokelet-hub")
		f.replicas = append(
			f.replicas,
			startDaemon(t, "spokelet-hub", "--kubeconfig", kubeconfig, "--gateway-addr", gateway, "--leader-elect",
				"--leader-id", name),
		)
	}
	for i, p := range []*plane{planes[1], f.hub} {
		c := &stormCluster{
			member: &member{t: t, name: []string{"edge", "home"}[i], hub: f.hub, spoke: p, namespace: ocm.AgentNamespace},
		}
		c.toHub, c.witness = f.proxy(c.name+" to hub", f.hub), newStormWitness(t, p)
		p.mustSpokectl(t, "join", "--external", "--cluster-name", c.name,
			"--hub-apiserver", c.toHub.URL, "--hub-token", f.hub.joinToken(t), "--ca-file", tempFile(t, "ca.crt", f.hub.CA))
		args := []string{"--kubeconfig", p.kubeconfigVia(t, f.proxy(c.name+" to itself", p).URL, "agent", "system:masters")}
		if c.renews = i == renewing; c.renews {
			args = append(args, "--cert-renew-after", "4s")
		}
		c.start("agent", args...).accept()
		c.patch(`{"spec": {"leaseDurationSeconds": 1}}`)
		c.user, c.uid = c.certificate(t).user, c.cluster(t).UID
		f.clusters = append(f.clusters, c)
	}
	f.startSteady()
	return f
}

// startSteady beats past all proxies, by a clock that is days behind. Its
// grace of a minute outlasts any fault that a replica could fail to notice.
func (f *stormFleet) startSteady() {
	f.steady = standInEvery(f.t, f.hub, "steady", 12)
	f.t.Cleanup(reconcile.Start(f.t.Context(), func(ctx context.Context) {
		for ok := true; ok; ok = retry.Sleep(ctx, 2*time.Second) {
			_ = f.steady.beat(-48 * time.Hour) // fails while the API server restarts
		}
	}))
}

func startStormPlanes(t *testing.T, names ...string) []*plane {
	planes, dir := make([]*plane, len(names)), t.TempDir()
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() error {
			p, err := newPlane(
				t.Context(),
				sandbox.Options{Name: name, Dir: filepath.Join(dir, name), ControllerManagerArgs: []string{
					"--controllers=serviceaccount,root-ca-cert-publisher,clusterrole-aggregation,csrsigning,garbagecollector",
				}},
			)
			if planes[i] = p; err == nil {
				t.Cleanup(func() { assert.NoError(t, p.Stop()) })
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	return planes
}

func startFaultProxy(t *testing.T, p *plane) *harness.FaultProxy {
	t.Helper()
	proxy, err := harness.NewFaultProxy(t.Context(), p.Cluster)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

func (f *stormFleet) proxy(name string, to *plane) *harness.FaultProxy {
	f.proxies[name] = startFaultProxy(f.t, to)
	return f.proxies[name]
}

// tell adds a line to what a failure prints.
func (f *stormFleet) tell(format string, args ...any) {
	f.story = append(f.story, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (f *stormFleet) await(check func(c *assert.CollectT)) {
	f.t.Helper()
	require.EventuallyWithT(f.t, check, stormPatience, 4*tick)
}

// leader returns the replica that leads or, between two terms, the first.
func (f *stormFleet) leader() *harness.Daemon {
	if leads, err := f.replicas[1].Metric(f.t.Context(), "spokelet_leader"); err == nil && leads > 0 {
		return f.replicas[1]
	}
	return f.replicas[0]
}

// processes groups the replicas, because the jobs move between them.
func (f *stormFleet) processes() map[string][]*harness.Daemon {
	all := map[string][]*harness.Daemon{"the hub's replicas": f.replicas}
	for _, c := range f.clusters {
		all[c.process()] = []*harness.Daemon{c.agent}
	}
	return all
}
