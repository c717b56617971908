package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
)

func selfSigned(t *testing.T) (chain []*x509.Certificate, bundle []byte) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	chain, err = x509.ParseCertificates(der)
	require.NoError(t, err)
	bundle, err = cert.EncodeCertificates(chain...)
	require.NoError(t, err)
	return chain, bundle
}

func TestAuthorityForgetsWhatItVerified(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, firstBundle := selfSigned(t)
		second, secondBundle := selfSigned(t)
		var a Authority
		require.Error(t, a.Verify(first))
		require.NoError(t, a.Set(firstBundle))
		require.Error(t, a.Set([]byte("not PEM")))
		require.NoError(t, a.Verify(first))
		require.Error(t, a.Verify(second))

		require.NoError(t, a.Set(secondBundle))
		require.Error(t, a.Verify(first))
		require.NoError(t, a.Verify(second))
		time.Sleep(2 * time.Hour)
		require.Error(t, a.Verify(second))
	})
}
