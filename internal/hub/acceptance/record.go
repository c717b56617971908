package acceptance

import (
	"context"
	"fmt"
	"strings"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// recordHolder stores who holds the cluster's name, which must happen before any right is granted. It returns the
// user that is stored, which may be empty, and the latest known state of the cluster. It does so even on an error.
func (c *controller) recordHolder(
	ctx context.Context, name string, cached *clusterv1.ManagedCluster,
) (user string, _ *clusterv1.ManagedCluster, err error) {
	known := auth.Name{Cluster: cached, Identity: c.identities.Get("", name), Requests: c.requests.Of(name)}
	identity := &v1alpha1.ClusterIdentity{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if known.Identity != nil {
		*identity = *known.Identity
	}
	stored := identity.Spec
	if known.HubUID, err = c.hubUID(ctx); err != nil {
		return stored.User, cached, err
	}
	if equality.Semantic.DeepEqual(auth.Holder(known).Record, stored) {
		return stored.User, cached, nil
	}

	// Retiring a user cannot be undone, so decide again with the cluster as the API server has it now.
	known.Cluster, err = kube.ManagedClusters.On(c.hub.Client).Get(ctx, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return stored.User, cached, fmt.Errorf("read cluster: %w", err)
	}
	next := auth.Holder(known).Record
	if equality.Semantic.DeepEqual(next, stored) {
		return stored.User, known.Cluster, nil
	}
	identity.Spec = next
	if api := kube.ClusterIdentities.On(c.hub.Client); known.Identity == nil {
		identity, err = api.Create(ctx, identity)
	} else {
		identity, err = api.Update(ctx, identity)
	}
	if err != nil {
		return stored.User, known.Cluster, fmt.Errorf("record identity: %w", err)
	}
	c.identities.Store(identity)
	c.hub.Log.Info("identity changed", zap.String("cluster", name), zap.String("user", next.User),
		zap.String("retired", strings.Join(next.Retired, ",")))
	return next.User, known.Cluster, nil
}

func (c *controller) hubUID(ctx context.Context) (types.UID, error) {
	if known := c.uid.Load(); known != nil {
		return *known, nil
	}
	uid, err := auth.ReadHubUID(ctx, c.hub.Client)
	if err == nil {
		c.uid.Store(&uid)
	}
	return uid, err
}
