package diagnosis

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

// gatewayPatience keeps a gateway that hangs from holding up the answer.
const gatewayPatience = 5 * time.Second

// Read is the hub's answer to one request. Value is zero for what does not exist.
type Read[T any] struct {
	Value T
	// Forbidden says that the user may not read it, and Unserved that the hub has no such resource.
	Forbidden, Unserved bool
}

// Snapshot is what the hub holds of one cluster.
type Snapshot struct {
	Now time.Time
	// Name is the cluster's. Work is what was asked about, or "" for all that it has.
	Name, Work string

	Cluster  Read[*clusterv1.ManagedCluster]
	Identity Read[*v1alpha1.ClusterIdentity]
	CSRs     Read[[]*certificatesv1.CertificateSigningRequest]
	Lease    Read[*coordinationv1.Lease]
	Tunnel   Read[*v1alpha1.ClusterTunnel]
	Info     Read[*infov1beta1.ManagedClusterInfo]
	Works    Read[[]*workv1.ManifestWork]
	// Gateway is the failure of a request to the hub's gateway.
	Gateway error

	// These are read only for a Work.
	Groups   Read[[]*clusterv1beta2.ManagedClusterSet]
	Delivery Read[*Order]
	Repos    Read[[]*Order]
}

// Validate checks the names in a question. work may be empty.
func Validate(cluster, work string) error {
	if work != "" && len(validation.IsDNS1123Subdomain(work)) > 0 {
		return fmt.Errorf("%q cannot name a work, a delivery, a repo or a bundle: use lower-case letters, digits, '-' and '.'", work)
	}
	return auth.ValidateClusterName(cluster)
}

// Gather takes a snapshot with parallel requests, none of which grows with the fleet.
func Gather(ctx context.Context, hub *kube.Client, name, work string) (*Snapshot, error) {
	if err := Validate(name, work); err != nil {
		return nil, err
	}
	s := &Snapshot{Name: name, Work: work}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		cluster, err := kube.ManagedClusters.On(hub).Get(ctx, name)
		if explain.Unserved(err) {
			return err // this is no hub
		}
		return s.Cluster.Set(cluster, err)
	})
	group.Go(func() error { return s.Identity.Set(kube.ClusterIdentities.On(hub).Get(ctx, name)) })
	group.Go(func() error {
		return s.CSRs.Set(kube.CSRs.On(hub).List(ctx, kube.Selector{Labels: clusterv1.ClusterNameLabelKey + "=" + name}))
	})
	group.Go(func() error { return s.Lease.Set(kube.Leases.On(hub).In(name).Get(ctx, ocm.LeaseName)) })
	group.Go(func() error { return s.Tunnel.Set(kube.ClusterTunnels.On(hub).Get(ctx, name)) })
	group.Go(func() error { return s.Info.Set(kube.ClusterInfos.On(hub).In(name).Get(ctx, name)) })
	group.Go(func() error { return s.Works.Set(kube.ManifestWorks.On(hub).In(name).List(ctx, kube.Selector{})) })
	group.Go(func() error {
		ctx, cancel := context.WithTimeout(ctx, gatewayPatience)
		defer cancel()
		s.Gateway = hub.GetPath(ctx, proxyapi.Root, nil)
		return nil
	})
	if work != "" {
		owner, _, _ := strings.Cut(work, ".")
		group.Go(func() error { return s.Groups.Set(kube.ManagedClusterSets.On(hub).List(ctx, kube.Selector{})) })
		group.Go(func() error { return s.Delivery.Set(Deliveries.On(hub).Get(ctx, owner)) })
		group.Go(func() error { return s.Repos.Set(Repos.On(hub).List(ctx, kube.Selector{})) })
	}
	err := group.Wait()
	s.Now = time.Now()
	return s, err
}

// Set records an answer. It returns only an error that says nothing of the object.
func (r *Read[T]) Set(value T, err error) error {
	switch {
	case err == nil:
		r.Value = value
	case apierrors.IsForbidden(err):
		r.Forbidden = true
	case apierrors.IsNotFound(err):
		r.Unserved = explain.Unserved(err)
	default:
		return err
	}
	return nil
}
