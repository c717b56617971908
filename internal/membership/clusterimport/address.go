package clusterimport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
)

// Address is the URL at which agents reach the hub, and the CA with which they verify it.
type Address struct {
	Server string `json:"server"`
	// CA is a PEM bundle. Without it the system's roots are trusted.
	CA []byte `json:"ca"`
}

// AddressError says why agents could not use the hub's address.
type AddressError struct{ error }

func (e AddressError) Unwrap() error { return e.error }

// plausible refuses an address that would not lead to the hub from another cluster.
// An external agent runs outside a pod, so it may use a loopback address.
func (a Address) plausible(external bool) error {
	if err := explain.HubURL(a.Server); err != nil {
		return AddressError{err}
	}
	server, _ := url.Parse(a.Server)
	host := strings.ToLower(strings.TrimSuffix(server.Hostname(), "."))
	ip := net.ParseIP(host)
	switch {
	case host == "kubernetes", host == "kubernetes.default", strings.HasPrefix(host+".", "kubernetes.default.svc."):
		return AddressError{fmt.Errorf("on any other cluster, the hub address %s is that cluster's own API server", a.Server)}
	case !external && (ip.IsLoopback() || ip.IsUnspecified() || strings.HasSuffix("."+host, ".localhost")):
		return AddressError{fmt.Errorf("to the agent's pod, the hub address %s is the pod itself", a.Server)}
	}
	return nil
}

// verify sends a request to the address. Without a token any HTTP response passes, because it shows that the CA
// is right. With a token the request must succeed, which shows that the server is the hub that issued the token.
func (a Address) verify(ctx context.Context, token string) error {
	config := &rest.Config{Host: a.Server, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: a.CA}}
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		return AddressError{err}
	}
	defer client.Reconnect()
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err = client.GetPath(ctx, kube.APIPath(kube.ManagedClusters.Group, kube.ManagedClusters.Version), nil)
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil, answered && token == "":
		return nil
	case answered:
		return AddressError{fmt.Errorf("%s answers %d to a token of this hub, so it seems to be another server",
			a.Server, status.ErrStatus.Code)}
	}
	return AddressError{explain.Hub(a.Server, err)}
}
