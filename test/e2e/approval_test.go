package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

// newCSR asks for subject, with a new key, under a cluster's label.
func newCSR(t *testing.T, subject pkix.Name, label string) *certificatesv1.CertificateSigningRequest {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	csr := &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeAPIServerClientSignerName,
		Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
	}}
	csr.GenerateName, csr.Labels = "e2e-", map[string]string{clusterv1.ClusterNameLabelKey: label}
	csr.Spec.Request, err = cert.MakeCSR(key, &subject, nil, nil)
	require.NoError(t, err)
	return csr
}

func submitCSR(t *testing.T, as *kube.Client, csr *certificatesv1.CertificateSigningRequest) (name string) {
	t.Helper()
	created, err := kube.CSRs.On(as).Create(t.Context(), csr)
	require.NoError(t, err)
	return created.Name
}

// verdictOf returns Type/Reason of a CSR on the hub, or "".
func verdictOf(t require.TestingT, name string) string {
	csr, err := kube.CSRs.On(hub.client).Get(context.Background(), name)
	require.NoError(t, err)
	if verdict := auth.Verdict(csr); verdict != nil {
		return string(verdict.Type) + "/" + verdict.Reason
	}
	return ""
}

func issue(t *testing.T, user string, groups []string) (certPEM, keyPEM []byte) {
	t.Helper()
	certPEM, keyPEM, err := hub.IssueCertificate(user, groups, time.Now().Add(time.Hour))
	require.NoError(t, err)
	return certPEM, keyPEM
}

func TestOnlyExactRenewalsAreApproved(t *testing.T) {
	t.Parallel()
	a, b := newMember(t, "renews").ask("registration"), newMember(t, "renews-b").ask("registration")
	hub.mustSpokectl(t, "accept", "--clusters", a.name+","+b.name, "--wait")
	own, theirs := a.certificate(t).Leaf.Subject, b.certificate(t).Leaf.Subject
	asA, asB := clientFor(t, a.certificate(t).config(hub)), clientFor(t, b.certificate(t).config(hub))
	fewerGroups := hub.tokenConfig("")
	fewerGroups.CertData, fewerGroups.KeyData = issue(t, own.CommonName, []string{auth.UserPrefix + a.name})
	subject := func(name string, groups ...string) pkix.Name {
		return pkix.Name{CommonName: name, Organization: groups}
	}
	otherSigner := newCSR(t, own, a.name)
	otherSigner.Spec.SignerName = "example.com/other"
	_, err := kube.CSRs.On(asA).Create(t.Context(), otherSigner)
	require.ErrorContains(t, err, "may use only the signer")

	forAnOperator := map[string]string{
		"from a token":      submitCSR(t, clientFor(t, hub.tokenConfig(hub.joinToken(t))), newCSR(t, own, a.name)),
		"from fewer groups": submitCSR(t, clientFor(t, fewerGroups), newCSR(t, own, a.name)),
		"for fewer groups":  submitCSR(t, asA, newCSR(t, subject(own.CommonName, auth.UserPrefix+a.name), a.name)),
	}
	invalid := map[string]string{
		"from another cluster": submitCSR(t, asB, newCSR(t, own, a.name)),
		"for another agent":    submitCSR(t, asA, newCSR(t, subject(own.CommonName+"x", own.Organization...), a.name)),
		"for another cluster":  submitCSR(t, asA, newCSR(t, theirs, a.name)),
		"for another's groups": submitCSR(t, asA, newCSR(t, subject(own.CommonName, theirs.Organization...), a.name)),
		"for one more group": submitCSR(t, asA,
			newCSR(t, subject(own.CommonName, slices.Concat(own.Organization, []string{"operators"})...), a.name)),
		"under another's label": submitCSR(t, asA, newCSR(t, own, b.name)),
		"under an empty label":  submitCSR(t, asA, newCSR(t, own, "")),
	}
	// The hub has seen all of those by the time that it answers these.
	for _, right := range []string{submitCSR(t, asA, newCSR(t, own, a.name)), submitCSR(t, asB, newCSR(t, theirs, b.name))} {
		eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, "Approved/AutoApprovedByHubCSRApprovingController", verdictOf(c, right))
		})
	}
	for what, name := range invalid {
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, deniedAsInvalid, verdictOf(c, name), what) })
	}
	hub.awaitIdle(t, joinControllers...)
	for what, name := range forAnOperator {
		assert.Empty(t, verdictOf(t, name), what)
	}
}

func TestAcceptChecksTheRequest(t *testing.T) {
	t.Parallel()
	m := &member{t: t, name: nameOf(t), hub: hub}
	token := clientFor(t, hub.tokenConfig(hub.joinToken(t)))
	accept := []string{"accept", "--clusters", m.name}
	hub.mustFail(t, accept, "no cluster of this name has asked to join")
	cluster := &clusterv1.ManagedCluster{}
	cluster.Name = m.name
	_, err := kube.ManagedClusters.On(token).Create(t.Context(), cluster)
	require.NoError(t, err)

	good := auth.Identity{Cluster: m.name, Agent: "one"}.Subject()
	otherSigner := newCSR(t, good, m.name)
	otherSigner.Spec.SignerName = certificatesv1.KubeAPIServerClientKubeletSignerName
	// Only someone other than a token or an agent gets this one past admission.
	foreign := submitCSR(t, hub.client, otherSigner)
	hub.mustFail(t, accept, "CSR "+foreign+" cannot be approved: its signer")
	hub.mustFail(t, slices.Concat(accept, []string{"--csr", foreign}), "its signer")
	assert.Empty(t, verdictOf(t, foreign))
	for why, csr := range map[string]*certificatesv1.CertificateSigningRequest{
		"its groups": newCSR(t, pkix.Name{CommonName: good.CommonName, Organization: slices.Concat(good.Organization, []string{"operators"})}, m.name),
		"its name":   newCSR(t, pkix.Name{CommonName: "admin", Organization: good.Organization}, m.name),
	} {
		name := submitCSR(t, token, csr)
		hub.mustFail(t, accept, "CSR "+name+" cannot be approved: "+why)
		hub.mustFail(t, slices.Concat(accept, []string{"--csr", name}), why)
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, deniedAsInvalid, verdictOf(c, name)) })
	}

	// The same name under another key is another applicant.
	one, two := submitCSR(t, token, newCSR(t, good, m.name)), submitCSR(t, token, newCSR(t, good, m.name))
	hub.mustFail(t, accept, "different keys ask for this name", one, two)
	assert.False(t, m.cluster(t).Spec.HubAcceptsClient)

	hub.mustSpokectl(t, slices.Concat(accept, []string{"--csr", one})...)
	issued, err := kube.CSRs.On(hub.client).Get(t.Context(), one)
	require.NoError(t, err)
	assert.NotEmpty(t, issued.Status.Certificate, "success was reported before the certificate")
	hub.mustFail(t, accept, "the name belongs to "+good.CommonName)
	assert.Empty(t, verdictOf(t, two))

	result, err := hub.spokectl(t, slices.Concat(accept, []string{"--replace"})...)
	require.NoError(t, err)
	assert.Contains(t, result.Stderr, "so its earlier certificate goes on working")
}
