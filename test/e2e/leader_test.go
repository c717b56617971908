package e2e

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/leader"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/test/harness"
)

// election runs candidates in this process, and fails the test if two ever work at once.
type election struct {
	t        *testing.T
	duration time.Duration
	working  atomic.Pointer[string]
	// log, if set, gets the log of the candidates that enter from then on.
	log zapcore.Core
}

func (e *election) enter(identity string) (relay *harness.Relay, stop func()) {
	relay = startRelay(e.t, spoke)
	config := rest.CopyConfig(spoke.Config)
	config.Host = relay.URL
	client := clientFor(e.t, config)
	opts := leader.Options{
		Namespace: nameOf(e.t), Name: "lock", Identity: identity, Duration: e.duration, Log: zap.New(e.log),
		Report: func(error) {},
	}
	stop = reconcile.Start(context.Background(), func(ctx context.Context) {
		leader.Run(ctx, client, opts, func(ctx context.Context) {
			assert.Nil(e.t, e.working.Swap(&identity), "%s leads while another does", identity)
			<-ctx.Done()
			e.working.Store(nil)
		})
	})
	e.t.Cleanup(stop)
	return relay, stop
}

func (e *election) await(identity string) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) { assert.Equal(c, &identity, e.working.Load()) })
}

func TestLeaderThatIsCutOffStopsFirst(t *testing.T) {
	t.Parallel()
	e := &election{t: t, duration: 5 * time.Second}
	relay, _ := e.enter("a")
	e.await("a")
	_, stopB := e.enter("b")
	relay.Set(harness.Silent)
	e.await("b")
	relay.Set(harness.Up)
	stopB()
	e.await("a")
}

// With a Lease of an hour, only a release explains a takeover.
func TestLeaderReleasesAndKeepsItsLease(t *testing.T) {
	t.Parallel()
	e := &election{t: t, duration: time.Hour}
	_, stopA := e.enter("a")
	e.await("a")
	core, logs := observer.New(zap.InfoLevel)
	e.log = core
	e.enter("b")
	eventually(t, func(c *assert.CollectT) {
		assert.Positive(c, logs.FilterMessage("standing by").Len(), "b has not seen the Lease")
	})
	spoke.kubectl(t, "", "-n", nameOf(t), "annotate", "lease", "lock", "edited=yes")
	spoke.kubectl(t, "", "-n", nameOf(t), "delete", "lease", "lock", "--wait=false")
	eventually(t, func(c *assert.CollectT) {
		_, err := kube.Leases.On(spoke.client).In(nameOf(t)).Get(t.Context(), "lock")
		assert.NoError(c, err)
	})
	e.await("a")
	stopA()
	e.await("b")
}

func TestLeaderResumesAndStandsByAgain(t *testing.T) {
	t.Parallel()
	m := joinedMember(t, "--leader-elect")
	lease := func(patch string) string {
		return spoke.kubectl(t, "", "-n", m.namespace, "patch", "lease", ocm.AgentLock, "--type=merge", "-p", patch, "-o",
			"jsonpath={.spec.holderIdentity}")
	}
	holder := lease("{}")
	require.NoError(t, m.agent.Restart())
	m.deliver("resumed")
	assert.Equal(t, holder, lease("{}"), "a plain process keeps its name through kill -9")

	lease(`{"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}}`)
	awaitMetric(t, m.agent, 0, "spokelet_leader")
	awaitMetric(t, m.agent, 0, "spokelet_registration_joined")
	awaitReady(t, m.agent)
	lease(`{"spec": {"holderIdentity": ""}}`)
	m.deliver("second-term")

	require.NoError(t, m.agent.Terminate(patience))
	assert.Empty(t, lease("{}"))
}

// TestWorkFollowsAMountedCredential plays the kubelet, which copies the Secret into files.
func TestWorkFollowsAMountedCredential(t *testing.T) {
	t.Parallel()
	m, dir := newMember(t, nameOf(t)), t.TempDir()
	work := startDaemon(t, "spokelet", "work", "--proxy", "--kubeconfig", spoke.Kubeconfig, "--cluster-name", m.name,
		"--namespace", m.namespace, "--hub-secret-dir", dir)
	mount := func() {
		secret, err := m.secrets().Get(t.Context(), ocm.HubSecret)
		require.NoError(t, err)
		for key, data := range secret.Data {
			require.NoError(t, os.WriteFile(filepath.Join(dir, key), data, 0o600))
		}
		awaitMetric(t, work, float64(m.certificate(t).Leaf.NotAfter.Unix()),
			"spokelet_registration_certificate_expiry_timestamp_seconds")
	}
	awaitCause(t, work, "no credential yet")
	assert.NotContains(t, work.Log(), "warn")

	m.ask("registration").accept()
	mount()
	m.deliver("first")

	first := m.certificate(t)
	require.NoError(t, m.agent.Restart("--cert-renew-after=2s", "--cert-lifetime=1h"))
	m.awaitRenewal(first)
	m.agent.Kill()
	mount()
	m.deliver("renewed")

	spoke.kubectl(t, "", "-n", m.namespace, "delete", "secret", "--ignore-not-found", ocm.HubSecret)
	m.ask("registration").awaitRequest()
	m.accept("--replace")
	mount()
	m.deliver("replaced")
}
