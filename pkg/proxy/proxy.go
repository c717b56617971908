// Package proxy lets the hub's users read a cluster's description and logs, and call its
// Kubernetes API. It serves them over a tunnel that the agent opens and, if asked, on a TLS port.
// It also keeps the cluster's ManagedClusterInfo on the hub current.
//
// Every request is authenticated and authorized first. A caller's request to the Kubernetes API is
// always impersonated, under a prefixed name, so it never has the agent's own rights.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/platform/daemon"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/registration"
)

// DefaultMaxStreams leaves room for several people with a dashboard each.
const DefaultMaxStreams = 128

// Options configure a Proxy.
type Options struct {
	ClusterName string
	// Tunnel keeps a tunnel open to the hub's gateway.
	Tunnel bool
	// KeepAlive is the time between the tunnel's pings, and the time that each may take.
	KeepAlive time.Duration
	// MaxStreams bounds the requests that are served at once.
	MaxStreams int

	// Addr, if set, is where the TLS port listens.
	Addr string
	// Advertise is the IP address and port at which the hub can reach the TLS
	// port. The default is Addr, if that names one address.
	Advertise string
	// CertFile and KeyFile, if set, are what the TLS port presents to all but the gateway.
	CertFile, KeyFile string
}

func (o Options) validate() error {
	switch {
	case o.MaxStreams < 1:
		return fmt.Errorf("--max-streams %d: use 1 or more", o.MaxStreams)
	case o.KeepAlive < time.Second:
		return fmt.Errorf("--tunnel-keepalive %s is too short: use 1s or more", o.KeepAlive)
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("--proxy-cert-file and --proxy-key-file go together: give both")
	case o.Addr == "" && (o.Advertise != "" || o.CertFile != ""):
		return errors.New("--proxy-advertise and --proxy-cert-file describe the TLS port: open it with --proxy-addr")
	}
	return nil
}

// endpoint returns what to advertise, which may be nothing.
func (o Options) endpoint() (endpoint infov1beta1.Endpoint, err error) {
	given := o.Advertise
	if given == "" {
		given = o.Addr
	}
	if address, err := netip.ParseAddrPort(given); err == nil && !address.Addr().IsUnspecified() && address.Port() != 0 {
		endpoint.Address.IP, endpoint.Port.Port = address.Addr().String(), int32(address.Port())
	} else if o.Advertise != "" {
		return endpoint, fmt.Errorf("--proxy-advertise %q: give one IP address and a port, as in 10.0.0.5:8443", o.Advertise)
	}
	return endpoint, nil
}

// Proxy is the proxy of one cluster.
type Proxy struct {
	opts     Options
	log      *zap.Logger
	endpoint infov1beta1.Endpoint

	local *kube.Client
	// api carries callers' requests to the cluster's API server.
	api      http.RoundTripper
	reviewer *auth.Reviewer
	facts    *facts
	routes   http.Handler
	streams  chan struct{}
	port     net.Listener // nil without a TLS port, or until this replica leads

	// These belong to the hub that the agent is attached to, if there is one.
	hub       atomic.Pointer[kube.Client]
	clones    atomic.Pointer[registration.CloneWatch]
	loggingCA auth.Authority
	// gatewayCA is the first certificate of loggingCA, which is where the hub keeps its own.
	gatewayCA auth.Authority
}

// New returns the proxy of the cluster that env.Client reaches with config.
func New(env daemon.Env, config *rest.Config, opts Options) (p *Proxy, err error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	p = &Proxy{
		opts: opts, log: env.Log.Named("proxy"), local: env.Client, reviewer: auth.NewReviewer(env.Client),
		facts: newFacts(env.Client), streams: make(chan struct{}, opts.MaxStreams),
	}
	if p.endpoint, err = opts.endpoint(); err != nil {
		return nil, err
	}
	// Upgrades need HTTP/1.1. It also gives each stream a connection of its
	// own, where HTTP/2 would buffer megabytes for a reader that has stopped.
	config = rest.CopyConfig(config)
	config.NextProtos, config.DisableCompression = []string{"http/1.1"}, true
	if p.api, err = rest.TransportFor(config); err != nil {
		return nil, fmt.Errorf("credentials for %s: %w", config.Host, err)
	}
	p.routes = http.HandlerFunc(p.container().Dispatch)
	if opts.Addr != "" {
		p.port, err = p.listen()
	}
	if p.port != nil && env.Elects() {
		// Listening has validated the flags. Close the port until this replica leads, because
		// a standby must refuse connections and not leave them waiting.
		err, p.port = p.port.Close(), nil
	}
	return p, err
}

// Run runs the parts of the proxy that need no hub, until ctx ends.
func (p *Proxy) Run(ctx context.Context) { reconcile.RunAll(ctx, p.facts.run, p.servePort) }

// Attach serves one hub until ctx ends. It is a registration.Component.
func (p *Proxy) Attach(ctx context.Context, hub *kube.Client, accepted <-chan struct{}) {
	p.hub.Store(hub)
	defer p.hub.Store(nil)
	clones := registration.Clones(ctx)
	p.clones.Store(clones)
	defer p.clones.Store(nil)
	defer p.loggingCA.Clear()
	defer p.gatewayCA.Clear()
	newHubSession(p, hub, clones).run(ctx, accepted)
}
