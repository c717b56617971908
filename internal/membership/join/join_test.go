package join

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/internal/platform/await"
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
	_, otherKey, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	type csr = certificatesv1.CertificateSigningRequest
	request := func(name string, key crypto.Signer) *csr {
		c, err := auth.NewCSR(auth.Identity{Cluster: "c", Agent: "one"}, key)
		require.NoError(t, err)
		c.Name, c.Spec.Username = name, "token"
		return c
	}
	own, other := request("own", key.(crypto.Signer)), request("other", otherKey)
	secret := &corev1.Secret{Data: map[string][]byte{
		ocm.KeyClusterName: []byte("c"), corev1.TLSPrivateKeyKey: keyPEM, corev1.TLSCertKey: certPEM,
		ocm.KeyKubeconfig: []byte("clusters: [{name: hub, cluster: {server: 'https://hub'}}]"),
	}}
	asking := func(csrs ...*csr) func(*snapshot) {
		return func(j *snapshot) { j.pendingSecret, j.csrs = secret, csrs }
	}

	tests := map[string]struct {
		edit     func(*snapshot)
		later    time.Duration
		stage    Stage
		csr      string
		want     string
		waitable bool
	}{
		"certificate": {edit: func(*snapshot) {}, stage: HasCertificate},
		"no Secret":   {edit: func(j *snapshot) { j.hubSecret = nil }, want: "not begun", waitable: true},
		"another hub's": {
			edit: func(j *snapshot) { j.server = "https://new" }, want: "not on the hub", waitable: true,
		},
		"another name's": {edit: func(j *snapshot) { j.name = "new" }, want: "not begun", waitable: true},
		"refused by the hub": {
			edit: func(j *snapshot) { j.refusedCertificate = certPEM }, want: "not on the hub", waitable: true,
		},
		"expired": {
			edit: func(*snapshot) {}, later: 10 * 365 * 24 * time.Hour, want: "not on the hub", waitable: true,
		},
		"cluster deleted":        {edit: func(j *snapshot) { j.cluster = nil }, want: "not on the hub", waitable: true},
		"only another's request": {edit: asking(other), want: "not on the hub", waitable: true},
		"own request":            {edit: asking(other, own), stage: CSRPending, csr: "own"},
		"approved": {
			edit: asking(auth.WithVerdict(own, certificatesv1.CertificateApproved, "", "")), stage: CSRApproved, csr: "own",
		},
		"denied": {
			edit: asking(auth.WithVerdict(own, certificatesv1.CertificateDenied, "No", "")), want: "kubectl delete csr own",
		},
		"denied for a stale name": {
			edit: asking(auth.WithVerdict(own, certificatesv1.CertificateDenied, v1alpha1.ReasonIdentityRetired, "")),
			want: "not on the hub", waitable: true,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			j := snapshot{name: "c", server: "https://hub", hubSecret: secret, cluster: &clusterv1.ManagedCluster{}}
			test.edit(&j)
			status, err := j.status(time.Now().Add(test.later))
			assert.Equal(t, test.stage, status.Stage)
			assert.Equal(t, test.csr, status.CSR)
			if test.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.want)
			}
			_, waitable := errors.AsType[await.NotYet](err)
			assert.Equal(t, test.waitable, waitable)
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
