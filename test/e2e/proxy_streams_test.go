package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
	"github.com/spokelet/spokelet/test/harness"
)

// awaitRest waits until no request is open anywhere on the way.
func (p *proxied) awaitRest(t *testing.T) {
	t.Helper()
	awaitMetric(t, p.agent, 0, "spokelet_proxy_streams")
	require.Eventually(t, func() bool { return p.kubelet.open.Load() == 0 }, patience, tick)
}

func (p *proxied) testUpgrades(t *testing.T) {
	spoke.kubectl(t, "", "-n", "default", "create", "rolebinding", p.name, "--clusterrole=edit", "--user=hub:admin")
	pod := p.path(proxyapi.Proxy) + "/api/v1/namespaces/default/pods/" + p.name
	p.admin.await(t, http.StatusOK, pod)
	for path, protocol := range map[string]string{
		"/exec?container=echo&command=cat&stdout=true": "SPDY/3.1", "/attach?container=echo&stdout=true": "SPDY/3.1", "/portforward?ports=80": "websocket",
	} {
		conn := p.admin.with("Connection", "Upgrade", "Upgrade", protocol).open(t, http.StatusSwitchingProtocols, pod+path).(io.ReadWriteCloser)
		sent, received := make([]byte, 3<<20), make([]byte, 3<<20)
		_, _ = rand.Read(sent)
		go func() { _, _ = conn.Write(sent) }()
		_, err := io.ReadFull(conn, received)
		require.NoError(t, err, path)
		assert.True(t, bytes.Equal(sent, received), path)
		require.NoError(t, conn.Close())
	}
	p.awaitRest(t)
}

func (p *proxied) testStalledReader(t *testing.T) {
	stalled := p.admin.open(t, http.StatusOK, p.logPath("flood"))
	require.Eventually(t, func() bool {
		before := p.kubelet.flooded.Load()
		time.Sleep(6 * tick) // the subject is a rate: no bytes over an interval
		return p.kubelet.flooded.Load() == before
	}, patience, tick, "the stall must reach the kubelet, and not fill a buffer without end")

	other := p.admin.open(t, http.StatusOK, p.logPath("flood"))
	_, err := io.CopyN(io.Discard, other, 16<<20)
	require.NoError(t, err)
	p.admin.get(t, http.StatusOK, p.path(proxyapi.Info))
	require.NoError(t, other.Close())
	require.NoError(t, stalled.Close())
	p.awaitRest(t)
}

func (p *proxied) testLimit(t *testing.T) {
	var last io.Closer
	for range streamLimit {
		last = p.admin.open(t, http.StatusOK, p.logPath("quiet"))
	}
	hub.mustFail(t, []string{"info", p.name}, "its limit of 24 streams", "--max-streams")
	require.NoError(t, last.Close())
	p.admin.await(t, http.StatusOK, p.path(proxyapi.Info))
}

func (p *proxied) testCancelled(t *testing.T) {
	p.awaitRest(t)
	type usage struct{ goroutines, heap float64 }
	measure := func(c require.TestingT, daemon *harness.Daemon) (u usage) {
		var err error
		u.goroutines, err = daemon.Metric(t.Context(), "go_goroutines")
		require.NoError(c, err)
		u.heap, err = daemon.Metric(t.Context(), "go_memstats_heap_alloc_bytes")
		require.NoError(c, err)
		return u
	}
	before := map[*harness.Daemon]usage{p.agent: measure(t, p.agent), hubDaemon: measure(t, hubDaemon)}

	// Over HTTP/2, so that cancelling does not cost the test a handshake.
	client := clientFor(t, hub.Config)
	var group errgroup.Group
	group.SetLimit(streamLimit / 3)
	for i := range 1000 {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			early := i%2 == 0
			if early {
				time.AfterFunc(time.Duration(i%20)*time.Millisecond, cancel)
			}
			stream, err := client.Stream(ctx, p.logPath("quiet"), nil)
			if err == nil {
				return stream.Close()
			} else if early {
				return nil
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	p.awaitRest(t)
	for daemon, was := range before {
		eventually(t, func(c *assert.CollectT) {
			now := measure(c, daemon)
			// Idle connections are kept, and each has up to three goroutines.
			assert.Less(c, now.goroutines, was.goroutines+60)
			assert.Less(c, now.heap, was.heap+(4<<20))
		})
		t.Logf("%s: before %+v, after %+v", daemon.LogPath, was, measure(t, daemon))
	}
}
