package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
)

// ClusterInfos are the hub's ManagedClusterInfos.
var ClusterInfos = Type[*infov1beta1.ManagedClusterInfo]{
	Group: infov1beta1.Group, Version: infov1beta1.Version, Kind: infov1beta1.Kind, Resource: infov1beta1.Resource,
}

// URL returns the address of a path on the server.
func (c *Client) URL(path string) *url.URL { return c.rest.Get().AbsPath(path).URL() }

// Stream reads a path for as long as the server sends, outside the client's limit.
func (c *Client) Stream(ctx context.Context, path string, query url.Values) (io.ReadCloser, error) {
	req := c.request(http.MethodGet).AbsPath(path)
	for name, values := range query {
		for _, value := range values {
			req.Param(name, value)
		}
	}
	return req.Stream(ctx)
}

// Transport sends requests with the client's credentials, outside its limit.
// Reconnect closes their connections too, upgraded ones included.
func (c *Client) Transport() http.RoundTripper { return c.rest.Client.Transport }

// Certificate returns the certificate that a new connection would present.
func (c *Client) Certificate() (*tls.Certificate, error) {
	config, err := utilnet.TLSClientConfig(c.Transport())
	if err != nil {
		return nil, err
	}
	if config == nil || config.GetClientCertificate == nil {
		return nil, errors.New("the credential for " + c.host + " is not a certificate")
	}
	return config.GetClientCertificate(&tls.CertificateRequestInfo{})
}
