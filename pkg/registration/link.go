package registration

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/flowcontrol"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	// A refusal shorter than this may be a hub that is starting, or has not yet
	// bound a new certificate.
	rejectionDelay = 5 * time.Second

	// Status is paced because another writer may undo each write: for example
	// a stock hub that distrusts this machine's clock.
	statusPeriod = 2 * time.Second
	statusBurst  = 10
)

// link is the agent's presence on a hub under one identity.
type link struct {
	client     *kube.Client
	gate       *kube.Gate // open while the hub accepts the cluster
	credential atomic.Pointer[credential]
	// since is when the certificate came into use. Only the agent's loop touches it.
	since time.Time
	stop  func()

	name     string
	process  Process
	facts    *facts // nil if another process attends to the hub
	cluster  *kube.Cache[*clusterv1.ManagedCluster]
	public   *kube.Cache[*corev1.ConfigMap] // where the hub publishes its CAs
	loop     *reconcile.Loop
	report   func(error)
	changed  func() // admitted or rejected may answer differently
	accepted []reconcile.Signal
	clones   CloneWatch
	watch    clusterWatch

	// Only the link's loop touches these.
	instance    instance
	wasAccepted bool
	cutAgain    *time.Timer
	lease       *coordinationv1.Lease
	lastBeat    time.Time
	beatWith    []byte // the certificate of the last beat
	statusPace  flowcontrol.PassiveRateLimiter

	mu           sync.Mutex
	known        bool    // the hub lets this identity see its cluster
	problem      trouble // why it does not, however briefly
	problemSince time.Time
	awaySince    time.Time // since when the hub has not answered, or zero
	renewalFails bool
}

func newLink(c *credential, process Process, facts *facts, changed func()) (*link, error) {
	config, err := c.anonymous()
	if err != nil {
		return nil, err
	}
	l := &link{name: c.Cluster, process: process, facts: facts, changed: changed, gate: kube.NewGate()}
	l.instance.claim = process.Name + v1alpha1.ClaimInstanceSuffix
	l.clones.set(Unconfirmed)
	l.statusPace = flowcontrol.NewTokenBucketPassiveRateLimiter(float32(1/statusPeriod.Seconds()), statusBurst)
	l.use(c)
	l.client, err = kube.New(config, kube.Options{Certificate: &transport.GetCertHolder{
		GetCert: func() (*tls.Certificate, error) { return &l.credential.Load().certificate, nil },
	}})
	if err != nil {
		return nil, err
	}
	l.loop = reconcile.New(reconcile.Options{Name: "heartbeat"}, l.reconcile)
	l.cluster = kube.NewCache(kube.ManagedClusters.On(l.client), kube.CacheOptions[*clusterv1.ManagedCluster]{
		Selector: kube.Named(l.name),
		OnChange: func(kube.Change[*clusterv1.ManagedCluster]) { l.wake() },
		OnBreak:  l.watchBroke,
		OnSync: func(err error) {
			l.watchListed(err)
			l.wake()
		},
	})
	l.client = l.client.Behind(l.gate)
	l.public = kube.NewCache(kube.ConfigMaps.On(l.client).In(metav1.NamespacePublic), kube.CacheOptions[*corev1.ConfigMap]{
		Optional: true, Trim: onlyCAs, OnChange: func(kube.Change[*corev1.ConfigMap]) { changed() },
	})
	return l, nil
}

func (l *link) start(ctx context.Context, report func(error), tenants []Tenant) {
	l.report = report
	jobs := []func(context.Context){l.cluster.Run, func(ctx context.Context) { l.loop.Run(ctx) }}
	if l.registers() {
		l.facts.listener.Store(l)
		jobs = append(jobs, l.public.Run)
	}
	ctx = context.WithValue(withPresence(ctx, l.credential.Load()), cloneWatchKey{}, &l.clones)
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
		l.expectWatchBreak()
		l.client.Reconnect()
		l.wake()
		l.setTrouble(untroubled) // the hub has yet to judge this one
	} else if !slices.Equal(c.published, l.credential.Load().published) {
		l.credential.Store(c)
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

func (l *link) reconcile(ctx context.Context, _ string) (time.Duration, error) {
	cluster, err := l.standing(ctx)
	// Tenants must know their limits before the gate lets them back to the hub.
	d := l.checkForClones(cluster)
	l.gate.Set(err == nil)
	again := time.Duration(0)
	if err == nil {
		again, err = l.attend(ctx, cluster, d)
	} else if !l.admitted() {
		again = rejectionDelay
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if cluster != nil && apierrors.IsForbidden(err) {
		l.client.Reconnect() // replaced, perhaps: let the watches find out
	}
	err = explain.Hub(l.client.Host(), err)
	if err == nil && d.state == Cloned {
		l.report(fmt.Errorf("%s: %s", v1alpha1.ClonedProblem, v1alpha1.ClonedFix))
	} else if !errors.Is(err, errPatient) {
		l.report(err)
	}
	joined.Set(gauge(err == nil))
	if cluster == nil {
		return again, nil // the watch will tell
	}
	return again, err
}
