// Package explain turns a failure to use a hub into one message that names
// the cause and the fix. The agent and the CLI give the same ones.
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
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// explained replaces the text of an error and keeps it for errors.Is and As.
type explained struct {
	text  string
	cause error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

func explain(cause error, format string, args ...any) error {
	return explained{text: fmt.Sprintf(format, args...), cause: cause}
}

// HubURL checks that server can be a hub's address. Without TLS a token would
// travel in the clear.
func HubURL(server string) error {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return fmt.Errorf("the hub address %q must start with https:// and name a host, as in https://hub.example.com:6443",
			server)
	}
	return nil
}

// Hub explains why a request to the hub at server failed. An error that is
// not about reaching the hub is returned as it is.
func Hub(server string, err error) error {
	if _, done := errors.AsType[explained](err); done || err == nil {
		return err
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return explain(err, "the hub's host name %q does not resolve: check the hub address and this machine's DNS", dns.Name)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return explain(err, "the certificate of %s is not signed by the CA that was given: use the hub's CA, "+
			"which the command from `spokectl get token` carries", server)
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return explain(err, "the certificate of %s is not valid (%v): check the hub address, its CA and this machine's clock",
			server, invalid.Err)
	}
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return explain(err,
			"the hub at %s refused the connection: check its address and port, and that its API server is running", server)
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return explain(err, "this machine has no route to the hub at %s: check its address, and the network between them",
			server)
	case errors.Is(err, syscall.ECONNRESET),
		errors.Is(err, syscall.EPIPE),
		errors.Is(err, io.EOF),
		errors.Is(err, io.ErrUnexpectedEOF):
		return explain(err, "the connection to the hub at %s was cut: check that its API server is running, "+
			"and any load balancer or proxy on the way", server)
	case errors.Is(err, http.ErrSchemeMismatch):
		return explain(err, "%s does not speak TLS: use the address and port of the hub's API server", server)
	case errors.Is(err, context.DeadlineExceeded), timeout != nil && timeout.Timeout():
		return explain(err, "the hub at %s did not answer in time: check its address, and any firewall or proxy on the way",
			server)
	case Unserved(err):
		return explain(err, "%s does not serve the hub's resources (their CRDs are missing): run `spokectl init` on it, "+
			"or check the hub address", server)
	}
	return err
}

// Bootstrap is Hub for a request made with a join token.
func Bootstrap(server string, err error) error {
	switch {
	case apierrors.IsUnauthorized(err):
		return explain(err,
			"the hub at %s rejected the join token, which is wrong or has expired: get a new one with `spokectl get token`, "+
				"and join again", server)
	case apierrors.IsForbidden(err):
		return explain(err, "the join token may not register clusters on %s (%v): run `spokectl init` on the hub, "+
			"and use a token from `spokectl get token`", server, err)
	}
	return Hub(server, err)
}

// Unserved reports whether err says that a whole resource is unknown to the
// server, as opposed to one object being absent.
func Unserved(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err)
}
