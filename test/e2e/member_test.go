package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/test/harness"
)

// member is a managed cluster as one test sees it: a cluster name on a hub, and
// usually an agent that registers under that name. Many members share one spoke,
// each with its own namespace there. Two members with the same name compete for it.
type member struct {
	t          *testing.T
	name       string
	hub, spoke *plane
	// namespace, on the spoke, holds the agent's Secrets.
	namespace string
	// relay is the agent's way to the hub. An address of its own keeps its inventories apart.
	relay *harness.Relay
	agent *harness.Daemon
}

// newMember returns a member of the shared hub. Its agent is not started yet.
func newMember(t *testing.T, name string) *member { return newMemberOf(t, name, hub, spoke) }

func newMemberOf(t *testing.T, name string, hub, spoke *plane) *member {
	t.Helper()
	m := &member{t: t, name: name, hub: hub, spoke: spoke, relay: startRelay(t, hub)}
	m.namespace = name + "-" + m.relay.URL[strings.LastIndexByte(m.relay.URL, ':')+1:]
	return m
}

// joinedMember runs a whole agent under the test's name, and accepts it.
func joinedMember(t *testing.T, args ...string) *member {
	t.Helper()
	m := newMember(t, nameOf(t)).ask("agent", args...)
	m.accept()
	return m
}

// ask gives the cluster a join token, and starts `spokelet COMMAND`, which then asks to join.
func (m *member) ask(command string, args ...string) *member {
	m.t.Helper()
	m.invite()
	return m.start(command, args...)
}

// start runs `spokelet COMMAND` with whatever credentials the member's namespace already holds.
func (m *member) start(command string, args ...string) *member {
	m.t.Helper()
	m.agent = startDaemon(m.t, "spokelet", append([]string{
		command, "--cluster-name", m.name, "--namespace", m.namespace, "--kubeconfig", m.spoke.Kubeconfig,
	}, args...)...)
	return m
}

func (p *plane) joinToken(t testing.TB) string {
	t.Helper()
	return firstLine(p.mustSpokectl(t, "get", "token", "-o", "token"))
}

func bootstrapKubeconfig(t testing.TB, server string, ca []byte, token string) []byte {
	t.Helper()
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"hub": {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"bootstrap": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"bootstrap": {Cluster: "hub", AuthInfo: "bootstrap"}},
		CurrentContext: "bootstrap",
	})
	require.NoError(t, err)
	return data
}

func tempFile(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// invite stores a new token, as `spokectl join` does in the default namespace.
func (m *member) invite() {
	m.t.Helper()
	m.setBootstrap(bootstrapKubeconfig(m.t, m.relay.URL, m.hub.CA, m.hub.joinToken(m.t)))
}

func (m *member) setBootstrap(kubeconfig []byte) {
	m.t.Helper()
	secret := &corev1.Secret{Data: map[string][]byte{ocm.KeyKubeconfig: kubeconfig}}
	secret.Name = ocm.BootstrapSecret
	_, err := m.secrets().CreateWithNamespace(m.t.Context(), secret)
	if apierrors.IsAlreadyExists(err) {
		_, err = m.secrets().Update(m.t.Context(), secret)
	}
	require.NoError(m.t, err)
}

// accept runs `spokectl accept`, and waits until the cluster has joined.
func (m *member) accept(args ...string) {
	m.t.Helper()
	m.hub.mustSpokectl(
		m.t,
		append([]string{"accept", "--clusters", m.name, "--wait", "--timeout", patience.String()}, args...)...)
}

func (m *member) secrets() kube.Resource[*corev1.Secret] {
	return kube.Secrets.On(m.spoke.client).In(m.namespace)
}

// certificate is an agent's credential at one moment.
type certificate struct {
	tls.Certificate
	secret *corev1.Secret
	user   string
}

func (m *member) certificate(t require.TestingT) certificate {
	secret, err := m.secrets().Get(m.t.Context(), ocm.HubSecret)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(t, err)
	return certificate{Certificate: pair, secret: secret, user: pair.Leaf.Subject.CommonName}
}

// awaitRenewal returns the first certificate seen after old.
func (m *member) awaitRenewal(old certificate) (next certificate) {
	m.t.Helper()
	eventually(m.t, func(c *assert.CollectT) {
		next = m.certificate(c)
		assert.False(c, next.Leaf.Equal(old.Leaf), "the certificate is the same")
	})
	return next
}

func (c certificate) config(p *plane) *rest.Config {
	return &rest.Config{Host: p.URL, TLSClientConfig: rest.TLSClientConfig{
		CAData: p.CA, CertData: c.secret.Data[corev1.TLSCertKey], KeyData: c.secret.Data[corev1.TLSPrivateKeyKey],
	}}
}

func (p *plane) tokenConfig(token string) *rest.Config {
	return &rest.Config{Host: p.URL, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: p.CA}}
}

func clientFor(t testing.TB, config *rest.Config) *kube.Client {
	t.Helper()
	client, err := kube.New(config, kube.Options{})
	require.NoError(t, err)
	t.Cleanup(client.Reconnect)
	return client
}

func (m *member) csrs(t require.TestingT) []*certificatesv1.CertificateSigningRequest {
	csrs, err := kube.CSRs.On(m.hub.client).
		List(m.t.Context(), kube.Selector{Labels: clusterv1.ClusterNameLabelKey + "=" + m.name})
	require.NoError(t, err)
	return csrs
}

// awaitRequest returns the name of the cluster's one unanswered CSR.
func (m *member) awaitRequest() (name string) {
	m.t.Helper()
	eventually(m.t, func(c *assert.CollectT) {
		var pending []string
		for _, csr := range m.csrs(c) {
			if len(csr.Status.Conditions) == 0 {
				pending = append(pending, csr.Name)
			}
		}
		require.Len(c, pending, 1)
		name = pending[0]
	})
	return name
}

func (m *member) cluster(t require.TestingT) *clusterv1.ManagedCluster {
	cluster, err := kube.ManagedClusters.On(m.hub.client).Get(m.t.Context(), m.name)
	require.NoError(t, err)
	return cluster
}

// patch merges JSON into the ManagedCluster.
func (m *member) patch(patch string, subresource ...string) {
	m.t.Helper()
	_, err := kube.ManagedClusters.On(m.hub.client).
		Patch(m.t.Context(), m.name, types.MergePatchType, json.RawMessage(patch), subresource...)
	require.NoError(m.t, err)
}

// await waits for a condition of the ManagedCluster to be Status/Reason.
func (m *member) await(kind, want string) {
	m.t.Helper()
	eventually(m.t, func(c *assert.CollectT) {
		condition := meta.FindStatusCondition(m.cluster(c).Status.Conditions, kind)
		require.NotNil(c, condition, kind)
		assert.Equal(c, want, string(condition.Status)+"/"+condition.Reason, condition.Message)
	})
}

func (m *member) awaitTaints(keys ...string) {
	m.t.Helper()
	eventually(m.t, func(c *assert.CollectT) {
		var got []string
		for _, taint := range m.cluster(c).Spec.Taints {
			got = append(got, taint.Key)
		}
		assert.ElementsMatch(c, keys, got)
	})
}

// awaitCause waits for /readyz to fail with all of words, and for the log to give the same cause.
func awaitCause(t testing.TB, daemon *harness.Daemon, words ...string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		code, body, err := daemon.Get(t.Context(), "/readyz")
		require.NoError(c, err)
		assert.Equal(c, http.StatusServiceUnavailable, code)
		for _, word := range words {
			assert.Contains(c, body, word)
			assert.Contains(c, daemon.Log(), word)
		}
	})
}

func awaitReady(t testing.TB, daemon *harness.Daemon) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		code, body, err := daemon.Get(t.Context(), "/readyz")
		require.NoError(c, err)
		assert.Equal(c, http.StatusOK, code, body)
	})
}

// send applies a work of one ConfigMap, which has the work's name and goes into the namespace default.
func (m *member) send(work, value string, args ...string) {
	m.t.Helper()
	name := m.name + "-" + work
	file := tempFile(m.t, "work.yaml",
		fmt.Appendf(nil, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {value: %q}\n", name, value))
	m.hub.mustSpokectl(
		m.t,
		append([]string{"apply", name, "-f", file, "--cluster", m.name, "--timeout", patience.String()}, args...)...)
}

// received returns the value that the cluster has of a work, or "".
func (m *member) received(t require.TestingT, work string) string {
	configMap, err := kube.ConfigMaps.On(m.spoke.client).In("default").Get(m.t.Context(), m.name+"-"+work)
	if apierrors.IsNotFound(err) {
		return ""
	}
	require.NoError(t, err)
	return configMap.Data["value"]
}

// deliver sends the work "app", and waits until the cluster has it.
func (m *member) deliver(value string) {
	m.t.Helper()
	m.send("app", value, "--wait")
	require.Equal(m.t, value, m.received(m.t, "app"))
}

// mustFail runs a command that must exit with status 1 and an error that holds all of words.
func (p *plane) mustFail(t testing.TB, args []string, words ...string) {
	t.Helper()
	result, err := p.spokectl(t, args...)
	require.ErrorContains(t, err, "exit status 1\n")
	require.Equal(t, 1, strings.Count("\n"+result.Stderr, "\nerror: "), result.Stderr)
	for _, word := range words {
		assert.Contains(t, result.Stderr, word)
	}
}

// stopAtEnd kills a process when the test ends, and shows its log if the test fails.
func stopAtEnd(t *testing.T, process *sandbox.Process) {
	t.Cleanup(func() {
		process.Kill()
		if log := process.Log(); t.Failed() {
			t.Logf("log:\n%s", log[max(0, len(log)-12000):])
		}
	})
}
