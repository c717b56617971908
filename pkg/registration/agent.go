// Package registration ties a cluster to its hub: it turns a bootstrap token
// into a client certificate, renews that, and keeps the hub told that the
// cluster is alive and what it has.
package registration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/spokelet/spokelet/internal/platform/daemon"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/readiness"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/agentinfo"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	// minLifetime is the shortest that Kubernetes signs for.
	minLifetime = 10 * time.Minute
	// clockCheck bounds a sleep, because timers stand still while a machine is suspended.
	clockCheck = time.Minute
	// DefaultFailoverAfter outlasts a restart of the hub's API server.
	DefaultFailoverAfter = 2 * time.Minute
)

// Options configure an Agent.
type Options struct {
	ClusterName string
	// Namespace holds the agent's Secrets.
	Namespace string
	// BootstrapKubeconfig is a file to use instead of the bootstrap Secret.
	BootstrapKubeconfig string
	// ClientID takes the place of the one in the bootstrap Secret.
	ClientID string
	// FailoverAfter is how long a hub may be out of reach before its next address is tried.
	FailoverAfter time.Duration
	// ClusterURLs are shown on the hub as the cluster's addresses. The default is the one that it knows itself by.
	ClusterURLs []string
	// CertificateLifetime is asked of the signer. Zero leaves it to the hub.
	CertificateLifetime time.Duration
	// RenewAfter, if set, brings renewal forward to that long after the
	// certificate was issued or the agent started.
	RenewAfter time.Duration
	// Tenants run for as long as the agent has one identity on one hub.
	Tenants []Tenant
	// Features are published on the hub. They must be true of what runs in this process.
	Features []agentinfo.Feature
}

// Tenant is a job that uses the agent's link to the hub, until ctx ends. The
// client follows renewals. accepted signals when rights have just been granted.
type Tenant func(ctx context.Context, hub *kube.Client, accepted <-chan struct{})

func (o Options) validate() error {
	if lifetime := o.CertificateLifetime; lifetime != 0 && (lifetime < minLifetime || lifetime.Seconds() > math.MaxInt32) {
		return fmt.Errorf("a certificate lifetime of %s is out of range: Kubernetes signs for 10 minutes to 68 years", lifetime)
	}
	if o.RenewAfter != 0 && o.RenewAfter < time.Second {
		return fmt.Errorf("renewing after %s is too soon: use 1s or more", o.RenewAfter)
	}
	if o.FailoverAfter < time.Second {
		return fmt.Errorf("failing over after %s is too soon: use 1s or more", o.FailoverAfter)
	}
	for _, address := range o.ClusterURLs {
		if !isClusterURL(address) {
			return fmt.Errorf("the cluster URL %q must start with https://, name a host and hold no password", address)
		}
	}
	return auth.ValidateClusterName(o.ClusterName)
}

// Agent registers one cluster.
type Agent struct {
	opts    Options
	log     *zap.Logger
	board   *readiness.Board
	report  func(error)
	local   *kube.Client
	loop    *reconcile.Loop
	secrets kube.Resource[*corev1.Secret]
	stored  *kube.Cache[*corev1.Secret]
	source  bootstrapSource
	facts   *facts
	process Process

	// Only the loop touches these.
	link    *link
	request *request
	// obtained is when this process last got a certificate.
	obtained time.Time
	// shown is when this process last tried to show its certificate to a hub that does not admit it.
	shown time.Time
	// tidy says that no pending key is left from an earlier request.
	tidy bool
	// retired is a user that the hub has said it will never admit again.
	retired string
	// detour counts the entrances that a request has given up on.
	detour int
	// reissues counts the certificates obtained since the hub was last out of reach or changed its CAs.
	reissues int
	// regains counts the certificates regained since the hub last admitted the agent.
	regains int
	// leftWith is the digest of the bootstrap kubeconfig that the agent had when it left.
	leftWith string
}

// New returns an agent for the cluster that env.Client reaches.
func New(env daemon.Env, opts Options) (*Agent, error) {
	opts.FailoverAfter = cmp.Or(opts.FailoverAfter, DefaultFailoverAfter)
	if err := opts.validate(); err != nil {
		return nil, err
	}
	a := &Agent{
		opts: opts, log: env.Log, board: env.Health, report: env.Health.Part("registration"), local: env.Client,
		secrets: kube.Secrets.On(env.Client).In(opts.Namespace), facts: newFacts(env.Client),
		process: Process{Name: agentinfo.Registration, Features: opts.Features},
	}
	a.loop = reconcile.New(reconcile.Options{Name: "registration", MaxBackoff: 8 * time.Second}, a.reconcile)
	a.stored = watchNamed(a.secrets, ocm.HubSecret, a.wake)
	a.source = sourceOf(a.secrets, opts, a.wake)
	return a, nil
}

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	reconcile.RunAll(ctx, a.stored.Run, a.source.Run, a.facts.run, func(ctx context.Context) { a.loop.Run(ctx) })
	a.endRequest()
	if a.link != nil {
		a.link.stop()
	}
}

func (a *Agent) wake() { a.loop.Add("") }

// watchNamed watches one object, and calls wake when it or the watch's health changes.
func watchNamed[T kube.Object](resource kube.Resource[T], name string, wake func()) *kube.Cache[T] {
	return kube.NewCache(resource, kube.CacheOptions[T]{
		Selector: kube.Named(name),
		OnChange: func(kube.Change[T]) { wake() },
		OnSync:   func(error) { wake() },
	})
}

func (a *Agent) reconcile(ctx context.Context, _ string) (time.Duration, error) {
	again, err := a.step(ctx)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if errors.Is(err, errPatient) {
		return time.Second, nil
	}
	a.report(err)
	if a.link != nil {
		a.link.setRenewalFails(err != nil && a.request != nil && a.request.why == renew)
	}
	if _, waiting := errors.AsType[readiness.Waiting](err); waiting {
		return again, nil
	}
	return again, err
}

// step uses the stored credential, and pursues another if it must.
func (a *Agent) step(ctx context.Context) (again time.Duration, err error) {
	if err := a.stored.Wait(ctx); err != nil {
		return 0, fmt.Errorf("read Secret %s/%s on this cluster: %w", a.opts.Namespace, ocm.HubSecret, err)
	}
	current := a.current()
	offered, unusable := a.source.read(ctx)
	if err := a.leave(ctx, current, offered); err != nil {
		return 0, err
	}
	if err := a.connect(ctx, current, a.wake); err != nil {
		return 0, err
	}
	if need := remedyFor(current, offered, a.link.trouble(a.opts.FailoverAfter), time.Now()); need.reason != "" {
		if offered == nil {
			a.endRequest()
			return 0, fmt.Errorf("%s, and cannot ask for one: %w", need.reason, unusable)
		}
		return 0, a.mend(ctx, need, offered, current)
	}
	if changed, err := a.followCAs(ctx, current); changed || err != nil {
		return 0, cmp.Or(err, errPatient)
	}
	if wait := time.Until(a.renewalTime(current)); wait > 0 {
		return min(wait, clockCheck), a.settle(ctx, current, offered)
	}
	return time.Until(current.certificate.Leaf.NotAfter), a.renew(ctx, current)
}

// current returns the stored credential, if it is a usable one of this cluster.
func (a *Agent) current() *credential {
	secret := a.stored.Get(a.opts.Namespace, ocm.HubSecret)
	if secret == nil {
		return nil
	}
	current, err := parseCredential(secret)
	if err != nil || current.Cluster != a.opts.ClusterName {
		a.log.Debug("the stored hub credential is not usable for this cluster", zap.Error(err))
		return nil
	}
	return current
}

func (a *Agent) renewalTime(current *credential) time.Time {
	due := RenewalTime(current.certificate.Leaf, a.obtained)
	for _, after := range []time.Duration{a.opts.RenewAfter, reissueAfter(current, a.reissues)} {
		if early := a.link.since.Add(after); after > 0 && early.Before(due) {
			due = early
		}
	}
	return due
}

// connect puts the link on the given credential. An old link, and with it
// the tenants, lasts until there is a new one.
func (a *Agent) connect(ctx context.Context, current *credential, changed func()) error {
	if current == nil {
		return nil
	}
	if a.link != nil && a.link.credential.Load().sameLink(current) {
		a.link.rotate(current)
		return nil
	}
	next, err := newLink(current, a.process, a.facts, changed)
	if err != nil {
		return fmt.Errorf("use Secret %s: %w", ocm.HubSecret, err)
	}
	if a.link != nil {
		a.endRequest()
		a.link.stop()
	}
	a.link = next
	next.start(ctx, a.board.Part("hub"), a.opts.Tenants)
	return nil
}
