package dashboard

import (
	"context"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/diagnosis"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

var driftEvents = kube.Selector{Fields: "reason=Drift,involvedObject.kind=" + kube.ManifestWorks.Kind}

// source is the state of one watch.
type source struct {
	tried bool
	// forbidden is for good. failure may pass, and has lasted from since.
	forbidden bool
	failure   string
	since     time.Time
}

// Watches returns the jobs that keep the fleet current.
func (f *Fleet) Watches(hub *kube.Client) []func(context.Context) {
	return []func(context.Context){
		follow(f, hub, kube.ManagedClusters, kube.Selector{}, observer(f, &f.clusters, byName), trimCluster),
		follow(f, hub, worksummary.Type, kube.Selector{}, observer(f, &f.works, byNamespace), nil),
		follow(f, hub, kube.CSRs, kube.OfClusters, observer(f, &f.csrs, byLabel), trimCSR),
		follow(f, hub, kube.ClusterIdentities, kube.Selector{}, observer(f, &f.identities, byName), nil),
		follow(f, hub, kube.Events, driftEvents, observer(f, &f.drifts, byNamespace), trimEvent),
		follow(f, hub, kube.ManagedClusterSets, kube.Selector{}, f.observeGroup, nil),
		follow(f, hub, diagnosis.Deliveries, kube.Selector{}, observer(f, &f.orders, byNamespace), nil),
		follow(f, hub, diagnosis.Repos, kube.Selector{}, observer(f, &f.orders, byNamespace), nil),
	}
}

// follow takes a trim that changes its object in place, since the cache and the fleet share it.
func follow[T interface {
	kube.Object
	metav1.Object
}](f *Fleet, hub *kube.Client, kind kube.Type[T], selector kube.Selector, observe func(kube.Change[T]), trim func(T),
) func(context.Context) {
	f.update(func() { f.sources[kind.Resource] = source{} })
	return kube.NewCache(kind.On(hub), kube.CacheOptions[T]{
		Selector: selector, OnChange: observe, Optional: kind.Resource != kube.ManagedClusters.Resource,
		OnSync: func(err error) { f.synced(kind.Resource, hub.Host(), err) },
		Trim: func(obj T) T {
			obj.SetManagedFields(nil)
			obj.SetAnnotations(nil)
			if trim != nil {
				trim(obj)
			}
			return obj
		},
	}).Run
}

func (f *Fleet) synced(resource, host string, err error) {
	next := source{tried: true}
	switch essential := resource == kube.ManagedClusters.Resource; {
	case err == nil, explain.Unserved(err) && !essential: // a stock hub lacks some
	case apierrors.IsForbidden(err) && !essential:
		next.forbidden = true
	case apierrors.IsUnauthorized(err):
		next.failure = fmt.Sprintf("%s rejects your credentials: log in, and start the dashboard again", host)
	default:
		next.failure = explain.Hub(host, err).Error()
	}
	f.update(func() {
		if last := f.sources[resource]; next.failure != "" {
			if next.since = last.since; last.failure == "" {
				next.since = time.Now()
			}
		}
		f.sources[resource] = next
	})
}

func trimCluster(cluster *clusterv1.ManagedCluster) {
	cluster.Spec.ManagedClusterClientConfigs, cluster.Spec.Taints = nil, nil
	cluster.Status = clusterv1.ManagedClusterStatus{Conditions: cluster.Status.Conditions, Version: cluster.Status.Version}
}

func trimCSR(csr *certificatesv1.CertificateSigningRequest) {
	if csr.Status.Certificate = nil; auth.Verdict(csr) != nil {
		csr.Spec = certificatesv1.CertificateSigningRequestSpec{}
	}
}

func trimEvent(event *corev1.Event) { *event = corev1.Event{ObjectMeta: event.ObjectMeta} }
