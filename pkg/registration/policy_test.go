package registration

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
	"pgregory.net/rapid"

	"github.com/spokelet/spokelet/pkg/auth"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestRenewalTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		life := time.Duration(rapid.Int64Range(60, 68*365*86400).Draw(t, "life")) * time.Second
		certificate := &x509.Certificate{
			Raw: rapid.SliceOf(rapid.Byte()).Draw(t, "raw"), NotBefore: epoch, NotAfter: epoch.Add(life),
		}
		due := RenewalTime(certificate, time.Time{})
		assert.InDelta(t, 0.75, float64(due.Sub(epoch))/float64(life), 0.05+1e-9)
		assert.Equal(t, due, RenewalTime(certificate, epoch.Add(life/3)), "a restart must not move it")

		// However late it arrives, it is neither due at once nor after its end.
		obtained := epoch.Add(time.Duration(rapid.Int64Range(0, int64(life-time.Second)).Draw(t, "age")))
		due = RenewalTime(certificate, obtained)
		assert.GreaterOrEqual(t, due.Sub(obtained), certificate.NotAfter.Sub(obtained)/2)
		assert.True(t, due.Before(certificate.NotAfter))
	})
}

func TestRenewalsOfAFleetSpreadOut(t *testing.T) {
	hours := map[int]bool{}
	for i := range byte(200) {
		due := RenewalTime(&x509.Certificate{Raw: []byte{i}, NotBefore: epoch, NotAfter: epoch.Add(100 * time.Hour)},
			time.Time{})
		hours[int(due.Sub(epoch).Hours())] = true
	}
	assert.Len(t, hours, 10)
}

func TestRecovery(t *testing.T) {
	until := func(end time.Time) *credential {
		return &credential{
			hub: at("https://a"), bootstrapDigest: "used", certificate: tls.Certificate{Leaf: &x509.Certificate{NotAfter: end}},
		}
	}
	valid := until(epoch.Add(time.Second))
	used, fresh := offering("used", "https://a"), offering("fresh", "https://a")
	for name, test := range map[string]struct {
		current           *credential
		bootstrap         *bootstrapConfig
		accessProblem     accessProblem
		tryOtherEndpoints bool
		request           csrPurpose
	}{
		"no certificate":           {nil, used, noProblem, false, join},
		"expired":                  {until(epoch), nil, unauthenticated, false, regain},
		"in good standing":         {valid, used, noProblem, false, ""},
		"a new token alone":        {valid, fresh, noProblem, false, ""},
		"forbidden, no token":      {valid, nil, forbidden, false, ""},
		"forbidden, the old token": {valid, used, forbidden, false, ""},
		"forbidden, a list":        {valid, offering("used", "https://a", "https://b"), forbidden, false, ""},
		"forbidden, a new token":   {valid, fresh, forbidden, false, join},
		"its CA is gone":           {valid, used, unauthenticated, false, regain},
		"a strange hub":            {valid, used, hubUntrusted, false, ""},
		"a strange hub, a new CA":  {valid, fresh, hubUntrusted, true, ""},
		"lost":                     {valid, used, unreachable, false, ""},
		"lost, a list":             {valid, offering("used", "https://b", "https://a"), unreachable, true, ""},
		"a list that has this hub": {valid, offering("fresh", "https://b", "https://a"), noProblem, false, ""},
		"another hub":              {valid, offering("fresh", "https://b"), noProblem, true, regain},
	} {
		got := recoveryFor(test.current, test.bootstrap, test.accessProblem, epoch)
		assert.Equal(t, recovery{tryOtherEndpoints: test.tryOtherEndpoints, request: test.request, reason: got.reason}, got,
			name)
		assert.Equal(t, test.tryOtherEndpoints || test.request != "", got.reason != "", name)
	}
}

func at(server string) hubAddress {
	return hubAddress{Cluster: &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: []byte("given")}}
}

func offering(digest string, servers ...string) *bootstrapConfig {
	bootstrap := &bootstrapConfig{digest: digest}
	for _, server := range servers {
		bootstrap.endpoints = append(bootstrap.endpoints, endpoint{hub: at(server), config: &rest.Config{}})
	}
	return bootstrap
}

func TestEndpointsFollowTheLearnedCA(t *testing.T) {
	bootstrap := offering("used", "https://a", "https://b", "https://c")
	bootstrap.endpoints[2].hub.CertificateAuthorityData = []byte("its own")
	current := &credential{hub: at("https://b").trusting([]byte("learned")), bootstrapDigest: "used"}
	describe := func() (lines []string) {
		for _, e := range bootstrap.from(current) {
			lines = append(lines, e.hub.Server+" "+string(e.hub.CertificateAuthorityData))
		}
		return lines
	}
	assert.Equal(t, []string{"https://b learned", "https://c its own", "https://a learned"}, describe())
	bootstrap.digest = "fresh"
	assert.Equal(t, []string{"https://b given", "https://c its own", "https://a given"}, describe())
}

func TestParsePending(t *testing.T) {
	oldKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	newKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	current := &credential{Identity: auth.Identity{Cluster: "east", Agent: "old"}, keyPEM: oldKey}
	for name, test := range map[string]struct {
		cluster, agent string
		key            []byte
		stored, wanted csrPurpose
		current        *credential
		usable         bool
	}{
		"first join":                 {"east", "new", newKey, join, join, nil, true},
		"join anew":                  {"east", "new", newKey, join, join, current, true},
		"renewal":                    {"east", "old", newKey, renew, renew, current, true},
		"join under the old name":    {"east", "old", newKey, join, join, current, false},
		"renewal under another name": {"east", "new", newKey, renew, renew, current, false},
		"renewal that is done":       {"east", "old", oldKey, renew, renew, current, false},
		"renewal's key for a join":   {"east", "old", newKey, renew, join, nil, false},
		"another cluster":            {"west", "new", newKey, join, join, nil, false},
		"no name":                    {"east", "", newKey, join, join, nil, false},
		"damaged key":                {"east", "new", newKey[:80], join, join, nil, false},
	} {
		got := parsePending(&corev1.Secret{Data: map[string][]byte{
			"cluster-name": []byte(test.cluster),
			"agent-name":   []byte(test.agent),
			"tls.key":      test.key,
			keyPurpose:     []byte(test.stored),
		}}, test.wanted, "east", test.current)
		assert.Equal(t, test.usable, got != nil, name)
	}
}
