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
	// A grant of rights is announced, so a refusal need not be tested often.
	retryRefused = 2 * time.Minute
	retryAbsent  = 5 * time.Minute
)

// settled is how long a try must last to count as a success, and how long
// failures must go on to be worth a warning.
const settled = 15 * time.Second

// link is the proxy's work for one hub.
type link struct {
	*Proxy
	client *kube.Client
	clones *registration.CloneWatch
	// Each of these cuts short a wait before another try.
	tryTunnel, tryInfo reconcile.Signal
}

func newLink(p *Proxy, hub *kube.Client, clones *registration.CloneWatch) *link {
	return &link{
		Proxy: p, client: hub, clones: clones, tryTunnel: reconcile.NewSignal(), tryInfo: reconcile.NewSignal(),
	}
}

func (l *link) run(ctx context.Context, accepted <-chan struct{}) {
	reconcile.RunAll(ctx, l.keepTunnel, l.keepInfo, func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-accepted:
				l.tryTunnel.Notify()
				l.tryInfo.Notify()
			}
		}
	})
}

var errAbsent = errors.New("the hub does not serve this API")

// persist calls try again and again, at a pace that suits why it failed.
// api is the discovery path of what it uses. failed hears of lasting failures.
func (l *link) persist(ctx context.Context, api string, wake reconcile.Signal, try func(context.Context) error, failed func(error)) {
	var backoff retry.Backoff
	for since := time.Now(); ; {
		started := time.Now()
		err := try(ctx)
		// net.ErrClosed is our own reconnection, as after a renewal.
		if time.Since(started) > settled || errors.Is(err, net.ErrClosed) {
			backoff.Reset()
			since = time.Now()
		}
		backoff.Max = retryOutage
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			backoff.Max = retryRefused
			// A hub forbids what it has never heard of, too.
			if apierrors.IsNotFound(l.client.GetPath(ctx, api, nil)) {
				err = errAbsent
			}
		}
		if ctx.Err() != nil {
			return
		}
		delay, absent := backoff.Next(), errors.Is(err, errAbsent)
		if absent {
			delay = wait.Jitter(retryAbsent, 1)
		}
		l.log.Debug("will retry", zap.String("api", api), zap.Duration("after", delay), zap.Error(err))
		if absent || time.Since(since) > settled {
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
		l.client.AwaitGate(ctx)
	}
}

func (l *link) keepTunnel(ctx context.Context) {
	if !l.opts.Tunnel {
		return
	}
	sayAbsent := sync.OnceFunc(func() { l.log.Info("this hub has no gateway, so the tunnel stays closed") })
	warned := ""
	l.persist(ctx, proxyapi.Root, l.tryTunnel, l.serveTunnel, func(err error) {
		// Registration already reports a hub that is out of reach, or rejects the certificate.
		_, answered := errors.AsType[*apierrors.StatusError](err)
		if errors.Is(err, errAbsent) {
			sayAbsent()
		} else if answered && !apierrors.IsUnauthorized(err) && err.Error() != warned {
			warned = err.Error()
			l.log.Warn("the hub does not take the tunnel", zap.Error(err))
		}
	})
}

// serveTunnel returns why the tunnel did not open, or has closed.
func (l *link) serveTunnel(ctx context.Context) error {
	// The gateway holds one tunnel for each cluster, so two agents would keep displacing each other.
	l.clones.WaitWhile(ctx, registration.Cloned)
	url := l.client.URL(proxyapi.Path(l.opts.ClusterName, proxyapi.Tunnel))
	session, err := tunnel.Dial(ctx, l.client.Transport(), url.String(), l.opts.KeepAlive)
	if err != nil {
		return err
	}
	defer session.Close()
	tunnelsOpened.Inc()
	tunnelUp.Set(1)
	defer tunnelUp.Set(0)
	l.log.Info("the tunnel is open")
	l.tryInfo.Notify()
	handler := l.handler(tunnelCallers)
	err = relay.Serve(ctx, session, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A clone takes the tunnel over before anybody knows that it is one.
		l.clones.WaitWhile(r.Context(), registration.Unconfirmed)
		if r.Context().Err() == nil {
			handler.ServeHTTP(w, r)
		}
	}))
	if ctx.Err() == nil {
		l.log.Info("the tunnel has closed", zap.Error(err))
	}
	return err
}
