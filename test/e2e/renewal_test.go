package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

const rotation = "ClusterCertificateRotated"

func TestRenewalMissesNoWork(t *testing.T) {
	t.Parallel()
	m := joinedMember(t, "--cert-renew-after", "2s")
	first := m.certificate(t)

	keys, sent := map[string]bool{}, 0
	for deadline := time.Now().Add(patience); len(keys) < 4; sent++ {
		require.True(t, time.Now().Before(deadline), "only %d keys so far", len(keys))
		m.send(strconv.Itoa(sent), "sent")
		current := m.certificate(t)
		require.Equal(t, first.user, current.user)
		keys[string(current.Leaf.RawSubjectPublicKeyInfo)] = true
		time.Sleep(200 * time.Millisecond) // spreads the works over the periods of several certificates
	}
	eventually(t, func(c *assert.CollectT) {
		for i := range sent {
			require.Equal(c, "sent", m.received(c, strconv.Itoa(i)), "work %d", i)
		}
	})
	m.assertRenewalApproved(t)
	assert.Equal(t, 1, strings.Count(logOf(t, m.agent), "\tstarted\t"))
	assert.NotContains(t, logOf(t, m.agent), "\terror\t")
}

// The agent is given a certificate near its end, so that renewal comes by the ordinary rule.
func TestRenewalMovesOpenWatches(t *testing.T) {
	t.Parallel()
	m := joinedMember(t)
	m.deliver("before")
	before := m.awaitWatches(m.certificate(t))

	short := m.swapCertificate(time.Now().Add(30 * time.Second))
	renewed := m.awaitRenewal(short)
	assert.Equal(t, short.user, renewed.user)
	assert.NotEqual(t, short.Leaf.RawSubjectPublicKeyInfo, renewed.Leaf.RawSubjectPublicKeyInfo)
	for _, csr := range m.csrs(t) {
		if csr.Spec.Username == short.user {
			assert.GreaterOrEqual(t, csr.CreationTimestamp.Sub(short.Leaf.NotBefore), 20*time.Second,
				"renewed before 70% of its life")
		}
	}
	for id := range m.awaitWatches(renewed) {
		assert.NotContains(t, before, id)
	}
	m.await(rotation, "True/ClientCertificateUpdated")
	m.deliver("after")
}

func TestRenewalThatIsNotApproved(t *testing.T) {
	t.Parallel()
	m := newMember(t, nameOf(t)).ask("registration")
	m.accept()
	m.agent.Kill()
	// From this certificate, the agent's request is for one more group.
	fewer := m.swapCertificate(time.Now().Add(time.Hour), auth.UserPrefix+m.name)
	require.NoError(t, m.agent.Restart("--cert-renew-after", "1s"))
	name := m.awaitRequest()
	awaitCause(t, m.agent, "has not approved renewal CSR "+name, "kubectl certificate approve "+name)
	m.await(rotation, "False/ClientCertificateUpdateFailed")
	m.await(availability, isAvailable)

	hub.kubectl(t, "", "certificate", "approve", name)
	m.awaitRenewal(fewer)
	m.await(rotation, "True/ClientCertificateUpdated")
}

func TestExpiredCertificateWithoutProof(t *testing.T) {
	t.Parallel()
	m := joinedMember(t)
	m.deliver("before")
	_, err := m.secrets().Delete(t.Context(), ocm.BootstrapSecret, "")
	require.NoError(t, err)
	expired := m.swapCertificate(time.Now().Add(-time.Hour))
	awaitCause(t, m.agent, "the certificate expired", "run `spokectl join`")

	// The hub has never seen this key, so the name alone gets it nothing.
	m.invite()
	m.awaitRequest()
	hub.mustFail(t, []string{"accept", "--clusters", m.name}, "the name belongs to "+expired.user, "--replace")
	m.accept("--replace")
	assert.Equal(t, expired.user, m.awaitRenewal(expired).user)
	assert.Equal(t, "before", m.received(t, "app"))
	m.deliver("after")
}

// swapCertificate stores another certificate of the same user and, unless others are given, groups.
func (m *member) swapCertificate(notAfter time.Time, groups ...string) certificate {
	m.t.Helper()
	old := m.certificate(m.t)
	if groups == nil {
		groups = old.Leaf.Subject.Organization
	}
	certPEM, keyPEM, err := hub.IssueCertificate(old.user, groups, notAfter)
	require.NoError(m.t, err)
	_, err = m.secrets().Patch(m.t.Context(), ocm.HubSecret, types.JSONPatchType, []kube.Operation{
		{Op: "replace", Path: "/data/" + corev1.TLSCertKey, Value: certPEM},
		{Op: "replace", Path: "/data/" + corev1.TLSPrivateKeyKey, Value: keyPEM},
	})
	require.NoError(m.t, err)
	return m.certificate(m.t)
}

// awaitWatches waits until the agent's open watches are those of its cluster
// and its works, both under the given certificate.
func (m *member) awaitWatches(under certificate) (open map[types.UID]auditv1.Event) {
	m.t.Helper()
	require.EventuallyWithT(m.t, func(c *assert.CollectT) {
		open = openWatches(c, under.user)
		var resources []string
		for watch := range maps.Values(open) {
			resources = append(resources, watch.ObjectRef.Resource)
			// Kubernetes names the certificate from 1.32 on.
			if id := watch.User.Extra[user.CredentialIDKey]; len(id) > 0 || os.Getenv("SPOKELET_TEST_HUB_VERSION") == "" {
				assert.EqualValues(c, []string{fmt.Sprintf("X509SHA256=%x", sha256.Sum256(under.Leaf.Raw))}, id)
			}
		}
		// The watch of clusters is the tunnel.
		assert.ElementsMatch(
			c,
			[]string{
				"managedclusters", "manifestworks", "managedclusterinfos", "clusters", "configmaps", "managedclusteraddons",
			},
			resources,
		)
	}, patience, 10*tick)
	return open
}

// openWatches reads the hub's audit log for the watches that a user began and has not ended.
func openWatches(t require.TestingT, user string) map[types.UID]auditv1.Event {
	log, err := os.ReadFile(filepath.Join(hub.Dir, "audit.log"))
	require.NoError(t, err)
	open := map[types.UID]auditv1.Event{}
	for line := range strings.Lines(string(log)) {
		var event auditv1.Event
		if !strings.Contains(line, user) || json.Unmarshal([]byte(line), &event) != nil || event.User.Username != user ||
			event.Verb != "watch" {
			continue
		}
		if event.Stage == auditv1.StageResponseStarted {
			open[event.AuditID] = event
		} else {
			delete(open, event.AuditID)
		}
	}
	return open
}

func (m *member) assertRenewalApproved(t *testing.T) {
	t.Helper()
	var reasons []string
	for _, csr := range m.csrs(t) {
		if verdict := auth.Verdict(csr); verdict != nil {
			reasons = append(reasons, verdict.Reason)
		}
	}
	assert.Contains(t, reasons, "AutoApprovedByHubCSRApprovingController")
}
