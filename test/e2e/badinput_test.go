package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/test/harness"
)

// invitation is what a cluster is told about its hub, and the words that must answer it.
type invitation struct {
	server string
	ca     []byte
	token  string
	words  []string
}

// joinArgs are a dry run, because the shared cluster has one default namespace.
func (i invitation) joinArgs(name string) []string {
	args := []string{
		"join", "--external", "--dry-run", "--cluster-name", name, "--hub-apiserver", i.server, "--hub-token", i.token,
	}
	if i.ca != nil {
		args = append(args, "--ca-data", base64.StdEncoding.EncodeToString(i.ca))
	}
	return args
}

func (i invitation) kubeconfig(t *testing.T) []byte {
	return bootstrapKubeconfig(t, i.server, i.ca, i.token)
}

// expiredToken is a bootstrap token past its time; that of a ServiceAccount lasts ten minutes at least.
func expiredToken(t *testing.T) string {
	t.Helper()
	const id, value = "e2eold", "0123456789abcdef"
	secret := &corev1.Secret{Type: corev1.SecretTypeBootstrapToken, StringData: map[string]string{
		"token-id": id, "token-secret": value, "usage-bootstrap-authentication": "true", "expiration": "2020-01-01T00:00:00Z",
	}}
	secret.Name = "bootstrap-token-" + id
	_, err := kube.Secrets.On(hub.client).In("kube-system").Create(t.Context(), secret)
	require.NoError(t, err)
	return id + "." + value
}

// One agent meets each fault in turn, so each also shows that it reads a changed file.
func TestBadBootstrap(t *testing.T) {
	t.Parallel()
	m := newMember(t, nameOf(t))
	path := filepath.Join(t.TempDir(), "bootstrap")
	m.start("registration", "--bootstrap-kubeconfig", path)
	awaitCause(t, m.agent, path, "no such file")

	token, closed, second := hub.joinToken(t), startRelay(t, hub), startRelay(t, hub)
	closed.Close()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	nobody := firstLine(hub.kubectl(t, "", "create", "token", "default"))
	address := strings.TrimPrefix(hub.URL, "https://")
	for _, bad := range []invitation{
		{hub.URL, hub.CA, "wrong", []string{hub.URL + " rejected the join token", "spokectl get token"}},
		{second.URL, hub.CA, expiredToken(t), []string{second.URL + " rejected the join token", "has expired"}},
		{hub.URL, hub.CA, nobody, []string{"the join token may not register clusters", "spokectl init"}},
		{closed.URL, hub.CA, token, []string{closed.URL + " refused the connection", "check its address and port"}},
		{"https://hub.invalid:6443", hub.CA, token, []string{`"hub.invalid" does not resolve`, "check the hub address"}},
		{address, hub.CA, token, []string{`"` + address + `" must start with https://`}},
		{plain.URL, hub.CA, token, []string{`"` + plain.URL + `" must start with https://`}},
		{strings.Replace(plain.URL, "http:", "https:", 1), hub.CA, token, []string{"does not speak TLS"}},
		{hub.URL, spoke.CA, token, []string{hub.URL + " is not signed by the CA", "spokectl get token"}},
		{second.URL, nil, token, []string{second.URL + " is not signed by the CA"}},
	} {
		require.NoError(t, os.WriteFile(path, bad.kubeconfig(t), 0o600))
		spoke.mustFail(t, bad.joinArgs(m.name), bad.words...)
		awaitCause(t, m.agent, bad.words...)
	}
	assert.Empty(t, m.csrs(t))
	assert.Equal(t, 1, strings.Count(m.agent.Log(), "refused the connection"),
		"a cause is logged once, however often it is met")

	require.NoError(t, os.WriteFile(path, bootstrapKubeconfig(t, m.relay.URL, hub.CA, token), 0o600))
	m.accept()
	awaitReady(t, m.agent)
	assert.Len(t, m.csrs(t), 1)
	assert.NotContains(t, m.agent.Log(), token)
}

func TestBootstrapSecretIsCorrected(t *testing.T) {
	t.Parallel()
	m := newMember(t, nameOf(t)).start("registration")
	awaitCause(t, m.agent, "there is no Secret "+m.namespace+"/"+ocm.BootstrapSecret, "run `spokectl join`")
	m.setBootstrap([]byte("not: [a kubeconfig"))
	awaitCause(t, m.agent, "bootstrap kubeconfig in Secret", "yaml")
	m.setBootstrap(nil)
	awaitCause(t, m.agent, "names no cluster")
	m.setBootstrap(bootstrapKubeconfig(t, m.relay.URL, hub.CA, "wrong"))
	awaitCause(t, m.agent, "rejected the join token")
	m.invite()
	m.accept()
	awaitReady(t, m.agent)

	// A later token, even a bad one, does not disturb an agent that has joined.
	issued := m.certificate(t)
	m.setBootstrap(bootstrapKubeconfig(t, m.relay.URL, hub.CA, "wrong"))
	eventually(t, func(c *assert.CollectT) {
		assert.NotEqual(c, issued.secret.Annotations[v1alpha1.AnnotationBootstrap],
			m.certificate(c).secret.Annotations[v1alpha1.AnnotationBootstrap])
	})
	awaitReady(t, m.agent)
	assert.Equal(t, issued.Leaf, m.certificate(t).Leaf)
	assert.Len(t, m.csrs(t), 1)
}

func TestHubThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	silent, cut := newMember(t, "hub-silent"), newMember(t, "hub-cut")
	silent.relay.Set(harness.Silent)
	cut.relay.Set(harness.Cut)
	silent.ask("registration")
	cut.ask("registration")
	spoke.mustFail(t, invitation{server: silent.relay.URL, ca: hub.CA, token: "any"}.joinArgs(silent.name),
		"did not answer in time", "firewall")
	awaitCause(t, silent.agent, "did not answer in time", "firewall")
	awaitCause(t, cut.agent, "the connection to the hub at "+cut.relay.URL+" was cut")
	for _, m := range []*member{silent, cut} {
		m.relay.Set(harness.Up)
	}
	silent.awaitRequest()
	cut.awaitRequest()
}

func TestTokenGoesOnlyToAVerifiedHub(t *testing.T) {
	t.Parallel()
	var (
		mu   sync.Mutex
		seen []string
	)
	heard := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
	mock := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	mock.Config.ErrorLog = log.New(io.Discard, "", 0)
	mock.StartTLS()
	defer mock.Close()
	mockCA := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw})

	m := newMember(t, nameOf(t)).start("registration")
	otherName := strings.Replace(mock.URL, "127.0.0.1", "localhost", 1)
	for _, bad := range []invitation{
		{mock.URL, hub.CA, "secret", []string{"is not signed by the CA"}},
		{otherName, mockCA, "secret", []string{otherName + " is not valid", "check the hub address"}},
		{mock.URL, nil, "secret", []string{"is not signed by the CA"}},
	} {
		spoke.mustFail(t, bad.joinArgs(m.name), bad.words...)
		m.setBootstrap(bad.kubeconfig(t))
		awaitCause(t, m.agent, bad.words...)
	}
	config, err := clientcmd.Load(bootstrapKubeconfig(t, mock.URL, nil, "secret"))
	require.NoError(t, err)
	config.Clusters["hub"].InsecureSkipTLSVerify = true
	insecure, err := clientcmd.Write(*config)
	require.NoError(t, err)
	m.setBootstrap(insecure)
	awaitCause(t, m.agent, "insecure-skip-tls-verify", "give the hub's CA")
	assert.Empty(t, heard())

	spoke.mustFail(t, invitation{server: mock.URL, ca: mockCA, token: "secret"}.joinArgs(m.name),
		"rejected the join token")
	assert.Equal(t, []string{"Bearer secret"}, heard(), "the mock hears what is sent")
}

func TestDeniedCSR(t *testing.T) {
	t.Parallel()
	m := newMember(t, nameOf(t)).ask("registration")
	name := m.awaitRequest()
	hub.mustSpokectl(t, "deny", "--clusters", m.name)
	words := []string{"the hub denied CSR " + name, "kubectl delete csr " + name}
	awaitCause(t, m.agent, words...)
	hub.mustFail(t, []string{"accept", "--clusters", m.name}, words...)
	require.NoError(t, m.agent.Restart())
	awaitCause(t, m.agent, words...)
	assert.Len(t, m.csrs(t), 1)

	hub.kubectl(t, "", "delete", "csr", name, "--wait=false")
	m.accept()
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	for name, words := range map[string]string{
		"Prod_1": "use 1 to 63 lower-case letters", strings.Repeat("a", 64): "use 1 to 63", "work": "it is reserved", "kube-system": "it is reserved",
	} {
		spoke.mustFail(t, invitation{server: hub.URL, ca: hub.CA, token: "any"}.joinArgs(name), "invalid cluster name", words)
		hub.mustFail(t, []string{"accept", "--clusters", name}, "invalid cluster name", words)
		_, err := harness.Run(t.Context(), "", programs.Path("spokelet"), "agent", "--cluster-name", name, "--kubeconfig",
			spoke.Kubeconfig)
		require.ErrorContains(t, err, "exit status 1\nerror: invalid cluster name")
	}
	for flag, words := range map[string]string{
		"--cert-lifetime=1m": "10 minutes", "--cert-renew-after=1ms": "1s or more", "--cluster-url=http://a": "must start with https://",
	} {
		_, err := harness.Run(t.Context(), "", programs.Path("spokelet"), "agent", "--cluster-name", "a", flag,
			"--kubeconfig", spoke.Kubeconfig)
		require.ErrorContains(t, err, words)
	}
	_, err := harness.Run(t.Context(), "", programs.Path("spokelet-hub"), "--controllers", "nope", "--kubeconfig",
		hub.Kubeconfig)
	require.ErrorContains(t, err, `unknown controller "nope": choose from acceptance`)

	broken := tempFile(t, "broken.yaml", []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n   data: b\n"))
	hub.mustFail(t, []string{"apply", "app", "-f", broken, "--cluster", "any"}, broken+":5")
}
