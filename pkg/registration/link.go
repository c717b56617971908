package registration

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/flowcontrol"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/health"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
)

const (
	// A refusal shorter than this may be a hub that is starting, or has not yet
	// bound a new certificate.
	rejectionDelay = 5 * time.Second

	// Status is paced because another writer may undo each write: a second
	// agent under this name, or a stock hub that distrusts this machine's clock.
	statusPeriod = 2 * time.Second
	statusBurst  = 10
)

// link is the agent's presence on a hub under one identity.
type link struct {
	client     *kube.Client
	credential atomic.Pointer[credential]
	// since is when the certificate came into use. Only the agent's loop touches it.
	since time.Time
	stop  func()

	name     string
	facts    *facts // nil if another process attends to the hub
	cluster  *kube.Cache[*clusterv1.ManagedCluster]
	loop     *reconcile.Loop
	report   func(error)
	changed  func() // admitted or rejected may answer differently
	accepted []reconcile.Signal

	// Only the link's loop touches these.
	wasAccepted bool
	cutAgain    *time.Timer
	lease       *coordinationv1.Lease
	lastBeat    time.Time
	statusPace  flowcontrol.PassiveRateLimiter

	mu           sync.Mutex
	known        bool      // the hub lets this identity see its cluster
	refusedSince time.Time // zero unless the hub refuses it
	renewalFails bool
}

func newLink(c *credential, facts *facts, changed func()) (*link, error) {
	config, err := c.anonymous()
	if err != nil {
		return nil, err
	}
	l := &link{name: c.Cluster, facts: facts, changed: changed}
	l.statusPace = flowcontrol.NewTokenBucketPassiveRateLimiter(float32(1/statusPeriod.Seconds()), statusBurst)
	l.use(c)
	l.client, err = kube.New(config, kube.Options{Certificate: &transport.GetCertHolder{
		GetCert: func() (*tls.Certificate, error) { return &l.credential.Load().certificate, nil },
	}})
	if err != nil {
		return nil, err
	}
	l.loop = reconcile.New(reconcile.Options{Name: "heartbeat"}, l.reconcile)
	l.cluster = watchNamed(kube.ManagedClusters.On(l.client), l.name, l.wake)
	return l, nil
}

func (l *link) start(ctx context.Context, report func(error), tenants []Tenant) {
	l.report = report
	if l.facts != nil {
		l.facts.listener.Store(l)
	}
	jobs := []func(context.Context){l.cluster.Run, func(ctx context.Context) { l.loop.Run(ctx) }}
	for _, tenant := range tenants {
		accepted := reconcile.NewSignal()
		l.accepted = append(l.accepted, accepted)
		jobs = append(jobs, func(ctx context.Context) { tenant(ctx, l.client, accepted) })
	}
	stop := reconcile.Start(ctx, jobs...)
	l.stop = func() {
		stop()
		joined.Set(0)
		l.client.Reconnect()
	}
}

func (l *link) wake() { l.loop.Add("") }

func (l *link) use(c *credential) {
	l.credential.Store(c)
	l.since = time.Now()
	certificateExpiry.Set(float64(c.certificate.Leaf.NotAfter.Unix()))
}

// rotate moves to c's certificate. Open connections still carry the old one,
// so they are closed; watches then list again, and miss nothing.
func (l *link) rotate(c *credential) {
	if !bytes.Equal(c.certPEM, l.credential.Load().certPEM) {
		l.use(c)
		l.client.Reconnect()
		l.wake()
	}
}

func (l *link) setRenewalFails(fails bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if fails != l.renewalFails {
		l.wake()
	}
	l.renewalFails = fails
}

// stands asks the hub whether this identity is still its cluster's. The watch
// cannot tell, because it outlives the right to it.
func (l *link) stands(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	cluster, err := kube.ManagedClusters.On(l.client).Get(ctx, l.name)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		l.client.Reconnect()
		return false, nil
	}
	return err == nil && cluster.DeletionTimestamp == nil, diagnose.Hub(l.client.Host(), err)
}

func (l *link) admitted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.known
}

func (l *link) rejected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.refusedSince.IsZero() && time.Since(l.refusedSince) >= rejectionDelay
}

func (l *link) reconcile(ctx context.Context, _ string) (time.Duration, error) {
	cluster, err := l.standing(ctx)
	again := time.Duration(0)
	if err == nil && l.facts != nil {
		again, err = l.attend(ctx, cluster)
	} else if !l.admitted() {
		again = rejectionDelay
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if cluster != nil && apierrors.IsForbidden(err) {
		l.client.Reconnect() // replaced, perhaps: let the watches find out
	}
	err = diagnose.Hub(l.client.Host(), err)
	if !errors.Is(err, errPatient) {
		l.report(err)
	}
	joined.Set(gauge(err == nil))
	if cluster == nil {
		return again, nil // the watch will tell
	}
	return again, err
}

// standing returns the cluster if the hub accepts it, or else why not.
func (l *link) standing(ctx context.Context) (*clusterv1.ManagedCluster, error) {
	err := l.cluster.Wait(ctx)
	cluster := l.cluster.Get("", l.name)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refused := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || err == nil && cluster == nil

	l.mu.Lock()
	if !refused && !untrusted {
		l.refusedSince = time.Time{}
	} else if l.refusedSince.IsZero() {
		l.refusedSince = time.Now()
	}
	notify := !l.known
	l.known = err == nil && cluster != nil
	l.mu.Unlock()
	if notify {
		l.changed()
	}

	if err == nil {
		l.noteAcceptance(cluster)
	}
	switch {
	case refused && !l.rejected():
		return nil, errPatient
	case refused:
		return nil, fmt.Errorf("the hub does not admit %s: the cluster is not accepted yet, or was deleted or replaced, or the hub's controller is down; to join anew, run `spokectl join` with a new token", l.credential.Load().User())
	case err != nil:
		return nil, err
	case l.wasAccepted:
		return cluster, nil
	case cluster.Spec.HubAcceptsClient:
		return nil, health.Waiting("the cluster is accepted, and waits for the hub's controller to grant its rights")
	}
	return nil, health.Waiting(fmt.Sprintf("the hub does not accept this cluster: run `spokectl accept --clusters %s` there", l.name))
}

// noteAcceptance goes by the hub's condition, which follows the change of rights.
func (l *link) noteAcceptance(cluster *clusterv1.ManagedCluster) {
	accepted := cluster != nil && meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted)
	if accepted == l.wasAccepted {
		return
	}
	l.wasAccepted = accepted
	if !accepted {
		// An open watch outlives the right to it. Twice, because the hub's
		// authorizer may lag, and let the first new watch through.
		l.client.Reconnect()
		l.cutAgain = time.AfterFunc(rejectionDelay, l.client.Reconnect)
		return
	}
	if l.cutAgain != nil {
		l.cutAgain.Stop()
	}
	l.lastBeat = time.Time{}
	for _, signal := range l.accepted {
		signal.Notify()
	}
}
