package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

// dialTimeout covers the handshake too. It is short so that an offline cluster is reported quickly.
const dialTimeout = 3 * time.Second

var errDial = errors.New("no verified connection")

// tlsTransport returns a transport that presents the gateway's certificate, and verifies servers as config says.
func (g *gateway) tlsTransport(config func() *tls.Config) *http.Transport {
	transport := newTransport()
	transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config()}
		dialer.Config.MinVersion = tls.VersionTLS13
		dialer.Config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return g.certificate()
		}
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errDial, err)
		}
		return conn, nil
	}
	return transport
}

func (g *gateway) peerTransport() *http.Transport {
	return g.tlsTransport(func() *tls.Config { return &tls.Config{ServerName: serverName, RootCAs: g.ownCA.Pool()} })
}

// directTransport returns a transport for an agent's TLS port. It accepts only a server that presents the
// certificate which the hub issued to user. That is a client certificate without a host name, so the transport
// replaces Go's usual verification with its own.
func (g *gateway) directTransport(user string) *http.Transport {
	verify := func(state tls.ConnectionState) error {
		if err := g.hubClientCA.Verify(state.PeerCertificates); err != nil {
			return err
		}
		if name := state.PeerCertificates[0].Subject.CommonName; name != user {
			return fmt.Errorf("the certificate is that of %q, not %q", name, user)
		}
		return nil
	}
	return g.tlsTransport(func() *tls.Config {
		return &tls.Config{ServerName: proxyapi.AgentServerName, InsecureSkipVerify: true, VerifyConnection: verify}
	})
}

// agentAddress returns the TLS port that a cluster advertises, if it may be dialled.
func (g *gateway) agentAddress(cluster string) (netip.AddrPort, bool) {
	stored := g.infos.Get(cluster, cluster)
	if stored == nil {
		return netip.AddrPort{}, false
	}
	return dialable(stored.Status, g.networks)
}

// dialable returns an endpoint's address, and whether it is in one of the allowed networks. It rejects host names,
// because an agent could make one resolve to any address.
func dialable(endpoint infov1beta1.Endpoint, networks []netip.Prefix) (netip.AddrPort, bool) {
	ip, err := netip.ParseAddr(endpoint.Address.IP)
	ip, port := ip.Unmap(), endpoint.Port.Port
	ok := err == nil && port > 0 && port <= math.MaxUint16 && !ip.IsUnspecified() && !ip.IsLinkLocalUnicast() &&
		slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) })
	return netip.AddrPortFrom(ip, uint16(port)), ok
}
