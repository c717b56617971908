package cli

import (
	"crypto"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func selfSigned(t *testing.T) (certPEM, keyPEM []byte) {
	t.Helper()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("hub", nil, nil)
	require.NoError(t, err)
	return certPEM, keyPEM
}

func TestJoinState(t *testing.T) {
	certPEM, keyPEM := selfSigned(t)
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	require.NoError(t, err)
	own, other := request(t, "own", "one", key.(crypto.Signer)), request(t, "other", "one", newKey(t))
	secret := &corev1.Secret{Data: map[string][]byte{
		ocm.KeyClusterName: []byte("c"), corev1.TLSPrivateKeyKey: keyPEM, corev1.TLSCertKey: certPEM,
		ocm.KeyKubeconfig: []byte("clusters: [{name: hub, cluster: {server: 'https://hub'}}]"),
	}}
	asking := func(csrs ...*csr) func(*joining) { return func(j *joining) { j.pending, j.csrs = secret, csrs } }

	tests := map[string]struct {
		edit     func(*joining)
		later    time.Duration
		want     string
		waitable bool
	}{
		"certificate":             {edit: func(*joining) {}, want: "has its certificate"},
		"no Secret":               {edit: func(j *joining) { j.issued = nil }, want: "not begun", waitable: true},
		"another hub's":           {edit: func(j *joining) { j.server = "https://new" }, want: "not on the hub", waitable: true},
		"another name's":          {edit: func(j *joining) { j.name = "new" }, want: "not begun", waitable: true},
		"refused by the hub":      {edit: func(j *joining) { j.spent = certPEM }, want: "not on the hub", waitable: true},
		"expired":                 {edit: func(*joining) {}, later: 10 * 365 * 24 * time.Hour, want: "not on the hub", waitable: true},
		"cluster deleted":         {edit: func(j *joining) { j.cluster = nil }, want: "not on the hub", waitable: true},
		"only another's request":  {edit: asking(other), want: "not on the hub", waitable: true},
		"own request":             {edit: asking(other, own), want: "CSR own"},
		"approved":                {edit: asking(approved(own)), want: "is approved"},
		"denied":                  {edit: asking(denied(own)), want: "kubectl delete csr own"},
		"denied for a stale name": {edit: asking(auth.WithVerdict(own, certificatesv1.CertificateDenied, v1alpha1.ReasonIdentityRetired, "")), want: "not on the hub", waitable: true},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			j := joining{name: "c", server: "https://hub", issued: secret, cluster: &clusterv1.ManagedCluster{}}
			test.edit(&j)
			state, err := j.state(time.Now().Add(test.later))
			if err != nil {
				state.summary = err.Error()
			}
			assert.Contains(t, state.summary, test.want)
			assert.Equal(t, test.waitable, waitable(err))
		})
	}
}

func TestTokenGoesOnlyToAVerifiedHub(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	wrong, _ := selfSigned(t)
	for _, ca := range [][]byte{wrong, nil} {
		_, err := verifyHub(t.Context(), install.Bootstrap{Server: server.URL, Token: "secret", CA: ca}, "c")
		require.ErrorContains(t, err, "the certificate of "+server.URL)
	}
	require.Zero(t, requests.Load())

	right, err := cert.EncodeCertificates(server.Certificate())
	require.NoError(t, err)
	_, err = verifyHub(t.Context(), install.Bootstrap{Server: server.URL, Token: "secret", CA: right}, "c")
	require.ErrorContains(t, err, "rejected the join token")
}

func TestJoinCommandCarriesOnlyCertificates(t *testing.T) {
	certPEM, keyPEM := selfSigned(t)
	config := &rest.Config{Host: "https://hub", TLSClientConfig: rest.TLSClientConfig{CAData: slices.Concat(certPEM, keyPEM)}}
	hub, err := (&tokenOptions{server: "https://public"}).address(config)
	require.NoError(t, err)
	assert.Equal(t, install.Bootstrap{Server: "https://public", CA: certPEM}, hub)

	_, err = new(tokenOptions).address(&rest.Config{Host: "https://hub", TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	require.ErrorContains(t, err, "--ca-file")
}
