package cli

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/spokelet/spokelet/internal/membership/install"
)

func selfSigned(t *testing.T) (certPEM, keyPEM []byte) {
	t.Helper()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("hub", nil, nil)
	require.NoError(t, err)
	return certPEM, keyPEM
}

func TestJoinCommandCarriesOnlyCertificates(t *testing.T) {
	certPEM, keyPEM := selfSigned(t)
	config := &rest.Config{
		Host: "https://hub", TLSClientConfig: rest.TLSClientConfig{CAData: slices.Concat(certPEM, keyPEM)},
	}
	hub, err := (&tokenOptions{server: "https://public"}).address(config)
	require.NoError(t, err)
	assert.Equal(t, install.Bootstrap{Server: "https://public", CA: certPEM}, hub)

	_, err = new(
		tokenOptions).address(&rest.Config{Host: "https://hub", TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	require.ErrorContains(t, err, "--ca-file")
}
