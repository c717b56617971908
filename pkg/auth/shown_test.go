package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apiserver/pkg/authentication/user"
)

func TestCertifiedFor(t *testing.T) {
	const signed = 1000
	key := newKey(t)
	template := &x509.Certificate{Subject: east.Subject(), NotBefore: time.Unix(signed, 0).Add(-signerBackdate)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	for name, test := range map[string]struct {
		change  func(*csr)
		created int64
		want    bool
	}{
		"signed since the cluster was created": {func(*csr) {}, signed, true},
		"signed for an earlier cluster":        {func(*csr) {}, signed + 1, false},
		"submitted with another certificate":   {func(c *csr) { c.Spec.Extra[user.CredentialIDKey][0] += "0" }, signed, false},
		"a server that records no credential":  {func(c *csr) { c.Spec.Extra = nil }, signed, false},
		"submitted by another user":            {func(c *csr) { c.Spec.Username += "x" }, signed, false},
		"nothing shown":                        {func(c *csr) { c.Annotations = nil }, signed, false},
	} {
		c, err := NewCSRShowing(east, key, der)
		require.NoError(t, err)
		c.Spec.Username, c.Spec.Groups = east.User(), east.Subject().Organization
		c.Spec.Extra = map[string]certificatesv1.ExtraValue{
			user.CredentialIDKey: {fmt.Sprintf("X509SHA256=%x", sha256.Sum256(der))},
		}
		test.change(c)
		request, err := ParseRequest(c)
		require.NoError(t, err)
		assert.Equal(t, test.want, request.CertifiedFor(createdAt(test.created)), name)
	}
}
