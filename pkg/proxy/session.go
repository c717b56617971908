package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
	"github.com/spokelet/spokelet/pkg/proxy/relay"
	"github.com/spokelet/spokelet/pkg/proxy/tunnel"
	"github.com/spokelet/spokelet/pkg/registration"
)

// The longest waits before another try.
const (
	retryOutage = 8 * time.Second
	// The session is told when rights are granted, so it need not retry a refusal often.
	retryRefused   = 2 * time.Minute
	retryNotServed = 5 * time.Minute
)

// stableAfter is how long a try must last to count as a success, and how long
// failures must go on to be worth a warning.
const stableAfter = 15 * time.Second

// hubSession is the part of the proxy that runs for one hub connection: the tunnel and the ManagedClusterInfo.
type hubSession struct {
	*Proxy
	client *kube.Client
	clones *registration.CloneWatch
	// Each of these cuts short a wait before another try.
	tryTunnel, tryInfo reconcile.Signal
}

func newHubSession(p *Proxy, hub *kube.Client, clones *registration.CloneWatch) *hubSession {
	return &hubSession{
		Proxy: p, client: hub, clones: clones, tryTunnel: reconcile.NewSignal(), tryInfo: reconcile.NewSignal(),
	}
}

func (s *hubSession) run(ctx context.Context, accepted <-chan struct{}) {
	reconcile.RunAll(ctx, s.keepTunnel, s.keepInfo, func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-accepted:
				s.tryTunnel.Notify()
				s.tryInfo.Notify()
			}
		}
	})
}

var errNotServed = errors.New("the hub does not serve this API")

// retryForever calls try until ctx ends, with a delay that depends on why it failed. api is the discovery path of
// the API that try uses. failed is called with each failure once they have gone on for a while.
func (s *hubSession) retryForever(
	ctx context.Context, api string, wake reconcile.Signal, try func(context.Context) error, failed func(error),
) {
	var backoff retry.Backoff
	for since := time.Now(); ; {
		started := time.Now()
		err := try(ctx)
		// net.ErrClosed is our own reconnection, as after a renewal.
		if time.Since(started) > stableAfter || errors.Is(err, net.ErrClosed) {
			backoff.Reset()
			since = time.Now()
		}
		backoff.Max = retryOutage
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			backoff.Max = retryRefused
			// A hub also answers Forbidden for an API that it does not serve, so only discovery can tell.
			if apierrors.IsNotFound(s.client.GetPath(ctx, api, nil)) {
				err = errNotServed
			}
		}
		if ctx.Err() != nil {
			return
		}
		delay, notServed := backoff.Next(), errors.Is(err, errNotServed)
		if notServed {
			delay = wait.Jitter(retryNotServed, 1)
		}
		s.log.Debug("will retry", zap.String("api", api), zap.Duration("after", delay), zap.Error(err))
		if notServed || time.Since(since) > stableAfter {
			failed(err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		case <-wake:
			backoff.Reset()
			since = time.Now()
		}
		s.client.AwaitGate(ctx)
	}
}

func (s *hubSession) keepTunnel(ctx context.Context) {
	if !s.opts.Tunnel {
		return
	}
	logNotServed := sync.OnceFunc(func() { s.log.Info("this hub has no gateway, so the tunnel stays closed") })
	warned := ""
	s.retryForever(ctx, proxyapi.Root, s.tryTunnel, s.serveTunnel, func(err error) {
		// Registration already reports a hub that is out of reach, or rejects the certificate.
		_, answered := errors.AsType[*apierrors.StatusError](err)
		if errors.Is(err, errNotServed) {
			logNotServed()
		} else if answered && !apierrors.IsUnauthorized(err) && err.Error() != warned {
			warned = err.Error()
			s.log.Warn("the hub does not take the tunnel", zap.Error(err))
		}
	})
}

// serveTunnel returns why the tunnel did not open, or has closed.
func (s *hubSession) serveTunnel(ctx context.Context) error {
	// The gateway holds one tunnel for each cluster, so two agents would keep displacing each other.
	s.clones.WaitWhile(ctx, registration.Cloned)
	url := s.client.URL(proxyapi.Path(s.opts.ClusterName, proxyapi.Tunnel))
	session, err := tunnel.Dial(ctx, s.client.Transport(), url.String(), s.opts.KeepAlive)
	if err != nil {
		return err
	}
	defer session.Close()
	tunnelsOpened.Inc()
	tunnelUp.Set(1)
	defer tunnelUp.Set(0)
	s.log.Info("the tunnel is open")
	s.tryInfo.Notify()
	handler := s.handler(tunnelCallers)
	err = relay.Serve(ctx, session, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A clone takes over the tunnel before it has been detected, so requests wait for the check.
		s.clones.WaitWhile(r.Context(), registration.Unconfirmed)
		if r.Context().Err() == nil {
			handler.ServeHTTP(w, r)
		}
	}))
	if ctx.Err() == nil {
		s.log.Info("the tunnel has closed", zap.Error(err))
	}
	return err
}
