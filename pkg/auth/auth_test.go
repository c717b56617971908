package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

type csr = certificatesv1.CertificateSigningRequest

var east = Identity{Cluster: "east", Agent: "one"}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func newRequest(t *testing.T, key *ecdsa.PrivateKey) *csr {
	request, err := NewCSR(east, key)
	require.NoError(t, err)
	return request
}

func TestValidateClusterName(t *testing.T) {
	for _, name := range []string{"a", "0", "east-1", "workers", "kube", "openshifty", strings.Repeat("a", 63)} {
		require.NoError(t, ValidateClusterName(name))
	}
	for _, name := range []string{"", "East", "a.b", "a:b", "-a", "a-", "a\n", strings.Repeat("a", 64)} {
		require.ErrorContains(t, ValidateClusterName(name), "lower-case letters", name)
	}
	for _, name := range []string{"work", "registration", "managed-clusters", "default", "kube-system", "open-cluster-management-agent"} {
		require.ErrorContains(t, ValidateClusterName(name), "reserved", name)
	}
}

func TestParseUser(t *testing.T) {
	id, ok := ParseUser("system:open-cluster-management:east:one")
	assert.True(t, ok)
	assert.Equal(t, east, id)
	for _, user := range []string{"", "east:one", UserPrefix + "east", UserPrefix + "east:", UserPrefix + ":one", UserPrefix + "cluster:east:addon:a:agent:b"} {
		_, ok := ParseUser(user)
		assert.False(t, ok, user)
	}
}

func TestCSRNameFollowsFromTheKey(t *testing.T) {
	key := newKey(t)
	first := newRequest(t, key)
	assert.Equal(t, first.Name, newRequest(t, key).Name)
	assert.NotEqual(t, first.Name, newRequest(t, newKey(t)).Name)
}

func TestParseRequest(t *testing.T) {
	key := newKey(t)
	fingerprint, err := Fingerprint(key.Public())
	require.NoError(t, err)
	asking := func(name string, groups []string, hosts ...string) func(*csr) {
		request, err := cert.MakeCSR(key, &pkix.Name{CommonName: name, Organization: groups}, hosts, nil)
		require.NoError(t, err)
		return func(c *csr) { c.Spec.Request = request }
	}
	groups := east.Subject().Organization
	for name, test := range map[string]struct {
		change  func(*csr)
		refusal string
	}{
		"as made":         {func(*csr) {}, ""},
		"no common group": {asking(east.User(), []string{east.Group()}), ""},
		"signer":          {func(c *csr) { c.Spec.SignerName = certificatesv1.KubeletServingSignerName }, "its signer"},
		"server usage":    {func(c *csr) { c.Spec.Usages = []certificatesv1.KeyUsage{"client auth", "server auth"} }, "its usages"},
		"no client usage": {func(c *csr) { c.Spec.Usages = nil }, "its usages"},
		"no PEM":          {func(c *csr) { c.Spec.Request = []byte("text") }, "no PEM"},
		"no DER": {func(c *csr) {
			c.Spec.Request = []byte("-----BEGIN " + pemRequest + "-----\nAAAA\n-----END " + pemRequest + "-----\n")
		}, "does not parse"},
		"host name":         {asking(east.User(), groups, "hub.example.com"), "alternative names"},
		"other label":       {func(c *csr) { c.Labels[clusterv1.ClusterNameLabelKey] = "eas" }, "its name"},
		"no label":          {func(c *csr) { c.Labels = nil }, "its name"},
		"other user":        {asking("admin", groups), "its name"},
		"only common group": {asking(east.User(), []string{AgentsGroup}), "its groups"},
		"further group":     {asking(east.User(), []string{east.Group(), "system:masters"}), "its groups"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRequest(t, key)
			test.change(c)
			request, err := ParseRequest(c)
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, east, request.Identity)
			assert.Equal(t, fingerprint, request.Key)
		})
	}
}

func TestIsRenewal(t *testing.T) {
	from := func(user string, groups ...string) bool {
		c := newRequest(t, newKey(t))
		c.Spec.Username, c.Spec.Groups = user, groups
		request, err := ParseRequest(c)
		require.NoError(t, err)
		return request.IsRenewal()
	}
	assert.True(t, from(east.User(), AgentsGroup, east.Group(), allAuthenticated))
	assert.False(t, from(east.User()+"x", AgentsGroup, east.Group(), allAuthenticated))
	assert.False(t, from(east.User(), east.Group(), allAuthenticated))
	assert.False(t, from(east.User(), AgentsGroup, east.Group(), "other"))
}

func TestVerdict(t *testing.T) {
	pending := &csr{}
	approved := WithVerdict(pending, certificatesv1.CertificateApproved, "Fine", "")
	failed := WithVerdict(approved, certificatesv1.CertificateFailed, "SignerValidationFailure", "bad")
	assert.Nil(t, Verdict(pending))
	assert.Equal(t, "Fine", Verdict(approved).Reason)
	require.ErrorContains(t, Refused("x", Verdict(failed)), "could not sign CSR x (SignerValidationFailure: bad)")
}
