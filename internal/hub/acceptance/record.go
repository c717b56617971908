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

// bindIdentity stores who holds the cluster's rights before any is granted. It
// returns the stored user, if there is one, and the latest state of the cluster.
func (c *controller) bindIdentity(ctx context.Context, name string, cached *clusterv1.ManagedCluster) (string, *clusterv1.ManagedCluster, error) {
	record := &v1alpha1.ClusterIdentity{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if stored := c.identities.Get("", name); stored != nil {
		*record = *stored
	}
	before, requests := record.Spec, c.requests.Of(name)
	hub, err := c.hubUID(ctx)
	if err != nil {
		return before.User, cached, err
	}
	if equality.Semantic.DeepEqual(auth.Holder(hub, before, cached, requests), before) {
		return before.User, cached, nil
	}
	// Retiring cannot be undone, so a cache that may lag is not enough.
	cluster, err := kube.ManagedClusters.On(c.hub.Client).Get(ctx, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return before.User, cached, fmt.Errorf("read cluster: %w", err)
	}
	next := auth.Holder(hub, before, cluster, requests)
	if equality.Semantic.DeepEqual(next, before) {
		return before.User, cluster, nil
	}
	record.Spec = next
	if api := kube.ClusterIdentities.On(c.hub.Client); record.ResourceVersion == "" {
		record, err = api.Create(ctx, record)
	} else {
		record, err = api.Update(ctx, record)
	}
	if err != nil {
		return before.User, cluster, fmt.Errorf("record identity: %w", err)
	}
	c.identities.Store(record)
	c.hub.Log.Info("identity changed", zap.String("cluster", name), zap.String("user", next.User), zap.String("retired", strings.Join(next.Retired, ",")))
	return next.User, cluster, nil
}

func (c *controller) hubUID(ctx context.Context) (types.UID, error) {
	if known := c.uid.Load(); known != nil {
		return *known, nil
	}
	system, err := kube.Namespaces.On(c.hub.Client).Get(ctx, metav1.NamespaceSystem)
	if err != nil {
		return "", fmt.Errorf("read the hub's UID: %w", err)
	}
	c.uid.Store(&system.UID)
	return system.UID, nil
}
