package cli

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/spokelet/spokelet/pkg/auth"
)

type csr = certificatesv1.CertificateSigningRequest

func newKey(t *testing.T) crypto.Signer {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	return key
}

func request(t *testing.T, name, agent string, key crypto.Signer) *csr {
	t.Helper()
	c, err := auth.NewCSR(auth.Identity{Cluster: "c", Agent: agent}, key)
	require.NoError(t, err)
	c.Name, c.Spec.Username = name, "token"
	return c
}

func approved(c *csr) *csr { return auth.WithVerdict(c, certificatesv1.CertificateApproved, "", "") }
func denied(c *csr) *csr   { return auth.WithVerdict(c, certificatesv1.CertificateDenied, "No", "") }

func waitable(err error) bool {
	_, ok := errors.AsType[notYet](err)
	return ok
}
