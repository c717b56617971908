package clusterimport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	errNoAPIServer = errors.New("its answer is not that of a Kubernetes API server: check the kubeconfig's server")
	errRedirect    = errors.New("it answers with a redirect, which the hub does not follow: " +
		"name the API server itself in the kubeconfig")
)

// ClusterError is a failed request to the cluster that is being imported. Its
// text quotes nothing from the response, because the hub can reach servers that
// the readers of a ClusterImport cannot, and a server may echo the credential.
type ClusterError struct {
	Action string
	Err    error
}

func (e *ClusterError) Error() string { return e.Action + ": " + describe(e.Err) }
func (e *ClusterError) Unwrap() error { return e.Err }

func describe(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return describeStatus(int(status.ErrStatus.Code))
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name does not resolve: check the kubeconfig's server"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not valid for the kubeconfig's server and CA: check both"
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Sprintf("its answer is larger than %d MiB: check the kubeconfig's server", maxResponseBytes>>20)
	}
	network, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errRedirect):
		return errRedirect.Error()
	case errors.Is(err, syscall.ECONNREFUSED):
		return "it refused the connection: check the kubeconfig's server, and that its API server is running"
	case errors.Is(err, context.DeadlineExceeded), network != nil && network.Timeout():
		return "it did not answer in time: check the kubeconfig's server, and any firewall on the way"
	case network != nil:
		return "the connection failed: check the kubeconfig's server, and the network on the way"
	}
	return errNoAPIServer.Error()
}

func describeStatus(code int) string {
	switch code {
	case http.StatusUnauthorized:
		return "it rejected the kubeconfig's credentials: give current ones"
	case http.StatusForbidden:
		return "it answered 403 Forbidden: use the kubeconfig of a cluster administrator, and check its admission policies"
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return "it finds the request invalid: check the agent's values"
	}
	return fmt.Sprintf("it answered %d %s", code, http.StatusText(code))
}
