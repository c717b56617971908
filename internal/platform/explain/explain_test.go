package explain

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const server = "https://hub.example.com"

var clusters = schema.GroupResource{Resource: "managedclusters"}

func TestHubURL(t *testing.T) {
	for _, good := range []string{server, server + ":6443/prefix", "https://[::1]:6443"} {
		require.NoError(t, HubURL(good))
	}
	for _, bad := range []string{"", "hub.example.com:6443", "10.0.0.1:6443", "http://hub.example.com", "https://", "https://:6443", "https://a b"} {
		require.ErrorContains(t, HubURL(bad), "must start with https://", bad)
	}
}

func TestCausesAreNamed(t *testing.T) {
	for cause, want := range map[error]string{
		&net.DNSError{Name: "hub.example.com", IsTimeout: true}:              "does not resolve",
		&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}: "not signed by the CA",
		&tls.CertificateVerificationError{Err: errors.New("expired")}:        "is not valid (expired)",

		syscall.ECONNREFUSED:     "refused the connection",
		syscall.ENETUNREACH:      "no route",
		syscall.ECONNRESET:       "was cut",
		io.EOF:                   "was cut",
		http.ErrSchemeMismatch:   "does not speak TLS",
		context.DeadlineExceeded: "did not answer in time",
		os.ErrDeadlineExceeded:   "did not answer in time",

		apierrors.NewGenericServerResponse(http.StatusNotFound, "get", clusters, "east", "404 page not found", 0, true): "CRDs are missing",

		apierrors.NewUnauthorized(""):                          "rejected the join token",
		apierrors.NewForbidden(clusters, "", errors.New("no")): "may not register clusters",
	} {
		err := Bootstrap(server, &url.Error{Op: "Get", URL: server, Err: cause})
		require.ErrorContains(t, err, want)
		require.ErrorIs(t, err, cause)

		wrapped := fmt.Errorf("east: %w", err)
		assert.Same(t, wrapped, Hub(server, wrapped), "explained twice")
	}
}

func TestOtherErrorsPassThrough(t *testing.T) {
	for _, err := range []error{nil, errors.New("other"), apierrors.NewNotFound(clusters, "east"), apierrors.NewUnauthorized("")} {
		assert.Equal(t, err, Hub(server, err))
	}
}
