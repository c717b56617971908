//go:build linux || darwin

package sandbox

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	patience   = 2 * time.Minute
	configMaps = "/api/v1/namespaces/default/configmaps"
)

// TestCluster shares one control plane among its parts, because each start
// costs seconds. $SPOKELET_TEST_KUBE_VERSION runs it on another version.
func TestCluster(t *testing.T) {
	version := os.Getenv("SPOKELET_TEST_KUBE_VERSION")
	c, err := Start(t.Context(), Options{
		Name: "hub", Dir: filepath.Join(t.TempDir(), "new"), Version: version, Audit: true,
		APIServerArgs: []string{"--authorization-mode=Node,RBAC"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Stop()) })
	admin := newCaller(t, c.Config)

	t.Run("kubectl takes the kubeconfig", func(t *testing.T) {
		out, err := exec.Command(filepath.Join(c.binaries, "kubectl"), "--kubeconfig", c.Kubeconfig, "--context", "hub",
			"--server", strings.Replace(c.URL, "127.0.0.1", "localhost", 1), "get", "--raw", "/version").CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Contains(t, string(out), `"v`+version)
	})
	t.Run("a second cluster cannot take the folder", func(t *testing.T) {
		_, err := Start(t.Context(), Options{Dir: c.Dir})
		require.ErrorContains(t, err, "already uses")
	})
	t.Run("identities", func(t *testing.T) { testIdentities(t, c, admin) })
	t.Run("controllers", func(t *testing.T) { testControllers(t, admin) })
	t.Run("audit", func(t *testing.T) { testAudit(t, c) })
	t.Run("outage", func(t *testing.T) {
		admin.create(t, configMaps, "metadata: {name: kept}")
		require.ErrorContains(t, c.StartAPIServer(t.Context()), "StopAPIServer")
		require.NoError(t, c.StopAPIServer())
		require.Error(t, fetch(t.Context(), admin.client, c.URL+"/readyz", io.Discard))
		require.NoError(t, c.StartAPIServer(t.Context()))
		assert.Equal(t, http.StatusOK, admin.status(t, configMaps+"/kept"))
		admin.create(t, "/api/v1/namespaces", "metadata: {name: later}")
		admin.await(t, "/api/v1/namespaces/later/serviceaccounts/default", "metadata")
	})
	t.Run("aggregated API", func(t *testing.T) { testAggregation(t, admin) })
	t.Run("stop", func(t *testing.T) {
		require.NoError(t, c.Stop())
		assert.False(t, alive(c.apiServer.Pid()))
		assert.False(t, alive(c.controllerManager.Pid()))
		assert.NoDirExists(t, c.etcd.socketDir)
		require.ErrorContains(t, c.StartAPIServer(t.Context()), "is stopped")
	})
}

func testIdentities(t *testing.T, c *Cluster, admin caller) {
	as := func(user string, groups ...string) caller {
		path, err := c.KubeconfigFor(user, groups...)
		require.NoError(t, err)
		config, err := clientcmd.BuildConfigFromFlags("", path)
		require.NoError(t, err)
		return newCaller(t, config)
	}
	assert.Equal(t, http.StatusForbidden, as("team/alice").status(t, configMaps))
	assert.Equal(t, http.StatusOK, as("bob", "staff", adminGroup).status(t, configMaps))

	var err error
	expired := rest.AnonymousClientConfig(c.Config)
	expired.CertData, expired.KeyData, err = c.IssueCertificate("bob", []string{adminGroup}, time.Now().Add(-time.Minute))
	require.NoError(t, err)
	assert.Equal(t, http.StatusUnauthorized, newCaller(t, expired).status(t, "/api"))

	withToken := func(token string) caller {
		config := rest.AnonymousClientConfig(c.Config)
		config.BearerToken = token
		return newCaller(t, config)
	}
	issued := admin.create(t, "/api/v1/namespaces/default/serviceaccounts/default/token", "spec: {}")
	assert.Equal(t, http.StatusOK, withToken(text(t, issued, "status", "token")).status(t, "/api"))

	admin.create(t, "/api/v1/namespaces/kube-system/secrets", `
metadata: {name: bootstrap-token-abcdef}
type: bootstrap.kubernetes.io/token
stringData: {token-id: abcdef, token-secret: 0123456789abcdef, usage-bootstrap-authentication: "true"}`)
	withToken("abcdef.0123456789abcdef").await(t, "/api", "versions")
}

func testControllers(t *testing.T, admin caller) {
	admin.await(t, "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit", "rules")

	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	require.NoError(t, err)
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "agent"}, nil, nil)
	require.NoError(t, err)
	const csrs = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	admin.create(t, csrs, `
metadata: {name: agent}
spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], request: `+base64.StdEncoding.EncodeToString(request)+`}`)
	code, body := admin.do(t, http.MethodPatch, csrs+"/agent/approval",
		`{"status": {"conditions": [{"type": "Approved", "status": "True"}]}}`)
	require.Equal(t, http.StatusOK, code, body)
	signed := rest.AnonymousClientConfig(admin.config)
	signed.KeyData = keyPEM
	signed.CertData, err = base64.StdEncoding.DecodeString(
		text(t, admin.await(t, csrs+"/agent", "status", "certificate"), "status", "certificate"))
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, newCaller(t, signed).status(t, "/api"))

	const deployments = "/apis/apps/v1/namespaces/default/deployments"
	admin.create(t, deployments, `
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}`)
	admin.await(t, deployments+"/web", "status", "replicas")

	admin.create(t, configMaps,
		"metadata: {name: orphan, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]}")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, http.StatusNotFound, admin.status(t, configMaps+"/orphan"))
	}, patience, probePeriod)
}

func testAudit(t *testing.T, c *Cluster) {
	config := rest.CopyConfig(c.Config)
	config.UserAgent = "audited"
	config.Impersonate = rest.ImpersonationConfig{UserName: "carol", Groups: []string{adminGroup}}
	carol := newCaller(t, config)
	const (
		watch  = configMaps + "?watch=true&timeoutSeconds=1"
		status = "/apis/apps/v1/namespaces/default/deployments/absent/status"
	)
	carol.status(t, watch)
	mark := c.AuditNow()
	carol.status(t, watch)
	carol.status(t, status)

	var seen []AuditEvent
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		events, next, err := c.AuditEvents(mark)
		require.NoError(t, err)
		mark = next
		for _, event := range events {
			if event.UserAgent == "audited" && !event.Time.IsZero() {
				event.Time = time.Time{}
				seen = append(seen, event)
			}
		}
		assert.GreaterOrEqual(t, len(seen), 2)
	}, patience, probePeriod)
	groups := []string{adminGroup, "system:authenticated"}
	assert.Equal(t, []AuditEvent{{
		Verb: "watch", User: AdminUser, ImpersonatedUser: "carol", ImpersonatedGroups: groups, UserAgent: "audited",
		Resource: "configmaps", Namespace: "default", URI: watch, Code: http.StatusOK,
	}, {
		Verb: "get", User: AdminUser, ImpersonatedUser: "carol", ImpersonatedGroups: groups, UserAgent: "audited",
		Group: "apps", Resource: "deployments", Subresource: "status", Namespace: "default", Name: "absent",
		URI: status, Code: http.StatusNotFound,
	}}, seen)
}

func testAggregation(t *testing.T, admin caller) {
	published := admin.await(t, "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication", "data")
	frontProxyCA := x509.NewCertPool()
	require.True(t, frontProxyCA.AppendCertsFromPEM([]byte(text(t, published, "data", "requestheader-client-ca-file"))))
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"user": %q}`, r.Header.Get("X-Remote-User"))
	}))
	backend.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: frontProxyCA}
	backend.StartTLS()
	defer backend.Close()
	_, port, err := net.SplitHostPort(backend.Listener.Addr().String())
	require.NoError(t, err)

	admin.create(t, "/api/v1/namespaces/default/services",
		"{metadata: {name: backend}, spec: {type: ExternalName, externalName: localhost}}")
	admin.create(t, "/apis/apiregistration.k8s.io/v1/apiservices", `
metadata: {name: v1.test.spokelet.io}
spec: {group: test.spokelet.io, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true,
  service: {namespace: default, name: backend, port: `+port+`}}`)
	assert.Equal(t, AdminUser, text(t, admin.await(t, "/apis/test.spokelet.io/v1/things", "user"), "user"))
}

func TestStartQuotesTheLogOfAProcessThatDies(t *testing.T) {
	options := Options{Name: "broken", Dir: t.TempDir(), APIServerArgs: []string{"--no-such-flag"}}
	// The second try shows that the first gave the folder back.
	for range 2 {
		_, err := Start(t.Context(), options)
		require.ErrorContains(t, err, "start cluster broken: kube-apiserver: ended before it was ready (exit status 1)")
		require.ErrorContains(t, err, "unknown flag: --no-such-flag")
	}
}

func TestStartNeedsAFolder(t *testing.T) {
	_, err := Start(t.Context(), Options{})
	require.ErrorContains(t, err, "Options.Dir")
}

func text(t *testing.T, object map[string]any, field ...string) string {
	t.Helper()
	value, found, err := unstructured.NestedString(object, field...)
	require.NoError(t, err)
	require.True(t, found, "no %v in %v", field, object)
	return value
}
