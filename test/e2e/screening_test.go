package e2e

import (
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const deniedAsInvalid = "Denied/" + v1alpha1.ReasonInvalidRequest

func awaitVerdict(t *testing.T, csr, want, what string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, verdictOf(c, csr), what) })
}

func TestInvalidRequestsAreDenied(t *testing.T) {
	t.Parallel()
	m := addOnMember(t)
	m.agent.Kill()
	agent, token := clientFor(t, m.certificate(t).config(hub)), clientFor(t, hub.tokenConfig(hub.joinToken(t)))
	own := m.certificate(t).Leaf.Subject
	logs := m.kubeAddOn("logs", "type: kubeClient, kubeClient: {subject: {user: reader, groups: [readers]}}")
	m.kubeAddOn("mesh", "type: customSigner, customSigner: {signerName: example.com/mesh, subject: {user: peer}}")

	const client = certificatesv1.KubeAPIServerClientSignerName
	type csr = *certificatesv1.CertificateSigningRequest
	forAddOn := func(addOn, signer, user string, groups ...string) csr {
		c := newCSR(t, pkix.Name{CommonName: user, Organization: groups}, m.name)
		c.Labels[ocm.LabelAddOn], c.Spec.SignerName = addOn, signer
		return c
	}
	changed := func(c csr, change func(csr)) csr { change(c); return c }
	unlabelled := func(subject pkix.Name) csr { return changed(newCSR(t, subject, ""), func(c csr) { c.Labels = nil }) }
	admin := pkix.Name{CommonName: "admin", Organization: []string{"kubeadm:cluster-admins"}}

	t.Log("admission refuses what the hub could not deny, or should not have to read")
	for refusal, c := range map[string]csr{
		"system:masters":           newCSR(t, pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, m.name),
		"may use only the signer":  changed(unlabelled(admin), func(c csr) { c.Spec.SignerName = "example.com/other" }),
		"a request of 8 KiB":       newCSR(t, pkix.Name{CommonName: strings.Repeat("x", auth.MaxRequestBytes)}, m.name),
		"the CSR is too large":     changed(unlabelled(own), func(c csr) { c.Annotations = map[string]string{"a": strings.Repeat("x", 5000)} }),
		"finalizers":               changed(unlabelled(own), func(c csr) { c.Finalizers = []string{"example.com/hold"} }),
		"only an agent itself may": changed(unlabelled(own), func(c csr) { c.Name = own.CommonName + "x" }),
	} {
		for _, as := range []*kube.Client{agent, token} {
			_, err := kube.CSRs.On(as).Create(t.Context(), c)
			require.ErrorContains(t, err, refusal)
		}
	}

	t.Log("the hub denies the rest")
	person := submitCSR(t, hub.client, newCSR(t, admin, m.name))
	untouched := []string{
		person, submitCSR(t, hub.client, unlabelled(admin)),
		submitCSR(t, agent, forAddOn("logs", client, "reader", "readers")),
		submitCSR(t, agent, forAddOn("logs", client, auth.Identity{Cluster: m.name}.AddOnGroup("logs")+":agent:older")),
		submitCSR(t, agent, forAddOn("mesh", "example.com/mesh", "peer")),
	}
	for what, name := range map[string]string{
		"a token, no labels":       submitCSR(t, token, unlabelled(admin)),
		"a token, another subject": submitCSR(t, token, newCSR(t, admin, m.name)),
		"a token, a reserved name": submitCSR(t, token, newCSR(t, auth.Identity{Cluster: "work", Agent: "a"}.Subject(), "work")),
		"a token, for an add-on":   submitCSR(t, token, forAddOn("logs", client, "reader", "readers")),
		"no labels":                submitCSR(t, agent, unlabelled(own)),
		"no such add-on":           submitCSR(t, agent, forAddOn("none", client, "reader")),
		"another user":             submitCSR(t, agent, forAddOn("logs", client, "admin", "readers")),
		"another group":            submitCSR(t, agent, forAddOn("logs", client, "reader", "readers", "admins")),
		"another signer's subject": submitCSR(t, agent, forAddOn("mesh", client, "peer")),
	} {
		awaitVerdict(t, name, deniedAsInvalid, what)
	}
	otherSigner := submitCSR(t, agent, forAddOn("logs", "example.com/mesh", "peer"))
	eventually(t, func(c *assert.CollectT) {
		_, err := kube.CSRs.On(hub.client).Get(t.Context(), otherSigner)
		assert.True(c, apierrors.IsNotFound(err), "%v", err)
	})
	// The hub had seen these before any of those that it has answered.
	for _, name := range untouched {
		assert.Empty(t, verdictOf(t, name))
	}

	t.Log("an agent cannot register a subject for itself")
	asAgent := logs.api.Type.On(agent).In(m.name)
	register := func(registration string) error {
		patch := json.RawMessage(`{"status": {"registrations": [` + registration + `]}}`)
		_, err := asAgent.Patch(t.Context(), "logs", types.MergePatchType, patch, "status")
		return err
	}
	for _, registration := range []string{
		`{"type": "kubeClient", "kubeClient": {"subject": {"user": "admin", "groups": ["readers"]}}}`,
		`{"type": "kubeClient", "kubeClient": {"subject": {"user": "reader", "groups": ["readers", "admins"]}}}`,
		`{"type": "customSigner", "customSigner": {"signerName": "example.com/mesh", "subject": {"user": "reader", "groups": ["readers"]}}}`,
	} {
		require.ErrorContains(t, register(registration), "may not change the signers or subjects", registration)
	}
	require.NoError(
		t,
		register(
			`{"type": "kubeClient", "kubeClient": {"driver": "csr", "subject": {"user": "reader", "groups": ["readers"]}}}`),
	)

	t.Log("a certificate without rights can have one CSR")
	config := hub.tokenConfig("")
	stranger := auth.Identity{Cluster: m.name, Agent: "stranger"}.Subject()
	config.CertData, config.KeyData = issue(t, stranger.CommonName, stranger.Organization)
	_, err := kube.CSRs.On(clientFor(t, config)).Create(t.Context(), newCSR(t, stranger, m.name))
	require.ErrorContains(t, err, "may submit only one CSR")
}

func TestFloodOfRequests(t *testing.T) {
	t.Parallel()
	const flood, limit = 30, 8
	m := addOnMember(t)
	own := m.certificate(t).Leaf.Subject
	secret := hub.joinToken(t)
	agent, token := clientFor(t, m.certificate(t).config(hub)), clientFor(t, hub.tokenConfig(secret))

	// One token has more clusters waiting than the limit for one name, and floods the name of a joined cluster.
	var waiting []string
	for i := range 2 * limit {
		waiting = append(waiting, applyFor(t, secret, fmt.Sprint(m.name, "-", i), "agent"))
	}
	var renewal string
	for range flood {
		submitCSR(t, token, newCSR(t, own, m.name))
		renewal = submitCSR(t, agent, newCSR(t, own, m.name))
	}
	awaitVerdict(t, renewal, "Approved/"+v1alpha1.ReasonRenewal, "the last renewal")
	eventually(t, func(c *assert.CollectT) {
		counts := map[string]int{}
		for _, csr := range m.csrs(c) {
			counts[csr.Spec.Username]++
		}
		// The cluster's first request stays too, because an operator approved it.
		assert.Equal(c, map[string]int{own.CommonName: limit, ocm.BootstrapUser: limit + 1}, counts)
	})
	for _, name := range waiting {
		assert.Empty(t, verdictOf(t, name))
	}

	joining := newMember(t, m.name+"-next")
	joining.setBootstrap(bootstrapKubeconfig(t, joining.relay.URL, hub.CA, secret))
	joining.start("registration").accept()
}
