package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
	"github.com/spokelet/spokelet/test/harness"
)

// caller makes plain HTTP/1.1 requests under one credential.
type caller struct {
	base      string
	transport http.RoundTripper
	header    http.Header
}

func callerOf(t testing.TB, config *rest.Config) caller {
	t.Helper()
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	require.NoError(t, err)
	return caller{base: config.Host, transport: transport}
}

// callerAt presents a certificate, if given one, to a port of ours, and verifies nothing.
func callerAt(t testing.TB, addr string, pairs ...tls.Certificate) caller {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: pairs}}
	t.Cleanup(transport.CloseIdleConnections)
	return caller{base: "https://" + addr, transport: transport}
}

// with adds headers, given as names and values in turn.
func (c caller) with(header ...string) caller {
	c.header = http.Header{}
	for i := 0; i < len(header); i += 2 {
		c.header.Add(header[i], header[i+1])
	}
	return c
}

func (c caller) send(ctx context.Context, method, path, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.header != nil {
		req.Header = c.header.Clone()
	}
	req.Header.Set("Content-Type", "application/json")
	return c.transport.RoundTrip(req)
}

// expect requires a status, and returns the body.
func (c caller) expect(t require.TestingT, code int, method, path, body string) string {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	resp, err := c.send(ctx, method, path, body)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.NotEqual(t, http.StatusSwitchingProtocols, resp.StatusCode)
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, code, resp.StatusCode, "%s %s: %s", method, path, text)
	return string(text)
}

func (c caller) get(t require.TestingT, code int, path string) string {
	return c.expect(t, code, http.MethodGet, path, "")
}

func (c caller) await(t testing.TB, code int, path string) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) { c.get(collect, code, path) })
}

// open returns a stream, which lasts until the test ends.
func (c caller) open(t testing.TB, code int, path string) io.ReadCloser {
	t.Helper()
	resp, err := c.send(t.Context(), http.MethodGet, path, "")
	require.NoError(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	require.Equal(t, code, resp.StatusCode)
	return resp.Body
}

// whoAmI returns the cluster's view of a caller, as JSON. api is the path of its Kubernetes API.
func (c caller) whoAmI(t require.TestingT, api string) string {
	if onOldest() {
		return c.whoWasAudited(t, api)
	}
	review := c.expect(t, http.StatusCreated, http.MethodPost, api+"/apis/authentication.k8s.io/v1/selfsubjectreviews",
		`{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}`)
	_, identity, _ := strings.Cut(strings.Join(strings.Fields(review), ""), `"userInfo":`)
	return strings.TrimSuffix(identity, "}}")
}

func (p *plane) keyPair(t testing.TB, life time.Duration, user string, groups ...string) (pair tls.Certificate) {
	t.Helper()
	certPEM, keyPEM, err := p.IssueCertificate(user, groups, time.Now().Add(life))
	require.NoError(t, err)
	pair, err = tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(t, err)
	return pair
}

func (p *plane) addr() string { return strings.TrimPrefix(p.URL, "https://") }

// aggregator calls a gateway's port as the hub's API server does.
func aggregator(t testing.TB, addr, user string, groups ...string) caller {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(filepath.Join(hub.Dir, "pki", "front-proxy-client.crt"),
		filepath.Join(hub.Dir, "pki", "front-proxy-client.key"))
	require.NoError(t, err)
	c := callerAt(t, addr, pair).with("X-Remote-User", user)
	c.header["X-Remote-Group"] = groups
	return c
}

func freeAddr(t testing.TB) string {
	t.Helper()
	port, err := sandbox.FreePort()
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

func (m *member) path(subresource string) string { return proxyapi.Path(m.name, subresource) }

// awaitReach waits until the hub's administrator can reach the cluster, and returns that caller.
func (m *member) awaitReach() caller {
	m.t.Helper()
	admin := callerOf(m.t, hub.Config)
	admin.await(m.t, http.StatusOK, m.path(proxyapi.Info))
	return admin
}

func (m *member) info(t require.TestingT) *infov1beta1.ManagedClusterInfo {
	info, err := kube.ClusterInfos.On(hub.client).In(m.name).Get(m.t.Context(), m.name)
	require.NoError(t, err)
	return info
}

// assertEnds requires that a stream ends, cleanly or not.
func assertEnds(t testing.TB, stream io.Reader) {
	t.Helper()
	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, stream)
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(patience):
		require.FailNow(t, "the stream is still open")
	}
}

// kubelet serves a pod whose container echo logs its query, whose container
// quiet logs what it is sent, and whose container flood never stops. Any
// upgrade is answered with an echo.
type kubelet struct {
	lines   chan string
	open    atomic.Int64
	flooded atomic.Int64
}

func startKubelet(t *testing.T, name string) *kubelet {
	t.Helper()
	k := &kubelet{lines: make(chan string)}
	stop, err := harness.MockKubelet(t.Context(), spoke.client, name, []string{"echo", "quiet", "flood"}, k)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, stop()) })
	return k
}

func (k *kubelet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	k.open.Add(1)
	defer k.open.Add(-1)
	control := http.NewResponseController(w)
	if protocol := r.Header.Get("Upgrade"); protocol != "" {
		if conn, _, err := control.Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", protocol)
			_, _ = io.Copy(conn, conn)
		}
		return
	}
	switch filepath.Base(r.URL.Path) {
	case "echo":
		fmt.Fprintln(w, r.URL.RawQuery)
	case "flood":
		for block := make([]byte, 32<<10); ; k.flooded.Add(1) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	case "quiet":
		for line := "started"; ; {
			fmt.Fprintln(w, line)
			_ = control.Flush()
			select {
			case line = <-k.lines:
			case <-r.Context().Done():
				return
			}
		}
	}
}
