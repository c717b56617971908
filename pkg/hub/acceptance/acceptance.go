// Package acceptance gives an accepted cluster its namespace, its Lease and
// its rights, binds those to one certificate user, and takes them away again.
package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/hub/state"
)

type controller struct {
	hub        *state.Hub
	clusters   *state.Shared[*clusterv1.ManagedCluster]
	identities *state.Shared[*v1alpha1.ClusterIdentity]
	requests   *state.Requests

	namespaces      owned[*corev1.Namespace]
	leases          owned[*coordinationv1.Lease]
	roles           owned[*rbacv1.ClusterRole]
	clusterBindings owned[*rbacv1.ClusterRoleBinding]
	bindings        owned[*rbacv1.RoleBinding]
}

// New returns the job's loop, keyed by cluster name.
func New(hub *state.Hub) *reconcile.Loop {
	c := &controller{hub: hub, clusters: hub.Clusters(), identities: hub.Identities(), requests: hub.Requests()}
	loop := reconcile.New(reconcile.Options{Name: "acceptance", Workers: 16, Log: hub.Log}, c.reconcile)

	c.namespaces = own(hub, loop, kube.Namespaces, exists)
	c.roles = own(hub, loop, clusterRoles, func(a, b *rbacv1.ClusterRole) bool { return equality.Semantic.DeepEqual(a.Rules, b.Rules) })
	c.clusterBindings = own(hub, loop, clusterRoleBindings, func(a, b *rbacv1.ClusterRoleBinding) bool { return slices.Equal(a.Subjects, b.Subjects) })
	c.bindings = own(hub, loop, roleBindings, func(a, b *rbacv1.RoleBinding) bool { return slices.Equal(a.Subjects, b.Subjects) })
	c.leases = owned[*coordinationv1.Lease]{api: kube.Leases.On(hub.Client), cache: hub.Leases(), same: exists[*coordinationv1.Lease]}
	c.leases.cache.OnChange(func(change kube.Change[*coordinationv1.Lease]) {
		if change.Deleted {
			loop.Add(change.New.Namespace)
		}
	})
	c.requests.OnChange(loop.Add)
	c.clusters.OnChange(func(change kube.Change[*clusterv1.ManagedCluster]) { loop.Add(change.New.Name) })
	c.identities.OnChange(func(change kube.Change[*v1alpha1.ClusterIdentity]) { loop.Add(change.New.Name) })
	return loop
}

func own[T state.Object](hub *state.Hub, loop *reconcile.Loop, resource kube.Type[T], same func(a, b T) bool) owned[T] {
	cache := state.Watch(hub, resource, state.OfClusters)
	cache.OnChange(func(change kube.Change[T]) { loop.Add(change.New.GetLabels()[clusterv1.ClusterNameLabelKey]) })
	return owned[T]{api: resource.On(hub.Client), cache: cache, same: same}
}

func (c *controller) reconcile(ctx context.Context, name string) (time.Duration, error) {
	cluster := c.clusters.Get("", name)
	if err := auth.ValidateClusterName(name); err != nil {
		// Nothing of this name is touched: it may be a shared role.
		_, err = c.report(ctx, cluster, err)
		return 0, err
	}
	user, cluster, unbound := c.bindIdentity(ctx, name, cluster)
	accepted := cluster != nil && cluster.DeletionTimestamp == nil && cluster.Spec.HubAcceptsClient
	if accepted {
		// Only a withdrawal goes ahead on an identity that is in doubt.
		if unbound != nil {
			return 0, unbound
		}
		var err error
		if cluster, err = c.setFinalizer(ctx, cluster, true); err != nil {
			return 0, err
		}
	}
	failure := c.grant(ctx, name, user, accepted)
	cluster, err := c.report(ctx, cluster, failure)
	if err = errors.Join(unbound, failure, err); err == nil && cluster != nil && cluster.DeletionTimestamp != nil {
		_, err = c.setFinalizer(ctx, cluster, false)
	}
	return 0, err
}

// bindIdentity stores who holds the cluster's rights before any is granted. It
// returns the stored user, if there is one, and the latest state of the cluster.
func (c *controller) bindIdentity(ctx context.Context, name string, cached *clusterv1.ManagedCluster) (string, *clusterv1.ManagedCluster, error) {
	record := &v1alpha1.ClusterIdentity{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if stored := c.identities.Get("", name); stored != nil {
		*record = *stored
	}
	before, requests := record.Spec, c.requests.Of(name)
	if equality.Semantic.DeepEqual(nextIdentity(before, cached, requests), before) {
		return before.User, cached, nil
	}
	// Retiring cannot be undone, so a cache that may lag is not enough.
	cluster, err := kube.ManagedClusters.On(c.hub.Client).Get(ctx, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return before.User, cached, fmt.Errorf("read cluster: %w", err)
	}
	next := nextIdentity(before, cluster, requests)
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

// grant carries on past a failure, so that one refused write never keeps
// rights from being withdrawn. The namespace and its works always stay.
func (c *controller) grant(ctx context.Context, name, user string, accepted bool) error {
	var errs []error
	if accepted {
		lease := &coordinationv1.Lease{ObjectMeta: objectMeta(name, name, ocm.LeaseName)}
		lease.Spec.HolderIdentity = new(ocm.LeaseName)
		errs = append(errs,
			c.namespaces.ensure(ctx, &corev1.Namespace{ObjectMeta: objectMeta(name, "", name)}, true),
			c.leases.ensure(ctx, lease, true))
	}
	if accepted && c.identities.Get("", name) == nil {
		// No certificate was approved here yet. Any bindings are a stock
		// hub's, and removing them would cut off a working agent.
		return errors.Join(errs...)
	}
	bound := user != ""
	for _, binding := range namespaceBindings(name, user) {
		errs = append(errs, c.bindings.ensure(ctx, binding, bound && accepted))
	}
	return errors.Join(append(errs,
		c.roles.ensure(ctx, clusterRole(name, accepted), bound),
		c.clusterBindings.ensure(ctx, clusterRoleBinding(name, user), bound))...)
}

func (c *controller) setFinalizer(ctx context.Context, cluster *clusterv1.ManagedCluster, present bool) (*clusterv1.ManagedCluster, error) {
	if slices.Contains(cluster.Finalizers, clusterv1.ManagedClusterFinalizer) == present {
		return cluster, nil
	}
	updated, err := kube.ManagedClusters.On(c.hub.Client).SetFinalizer(ctx, cluster, clusterv1.ManagedClusterFinalizer, present)
	switch {
	case !present && apierrors.IsNotFound(err):
		return cluster, nil
	case err != nil:
		return nil, fmt.Errorf("set finalizer: %w", err)
	}
	return updated, nil
}

// report sets the HubAccepted condition, which a cluster that was never accepted lacks.
func (c *controller) report(ctx context.Context, cluster *clusterv1.ManagedCluster, failure error) (*clusterv1.ManagedCluster, error) {
	if cluster == nil {
		return nil, nil
	}
	condition := metav1.Condition{Type: clusterv1.ManagedClusterConditionHubAccepted, Status: metav1.ConditionFalse}
	switch {
	case !cluster.Spec.HubAcceptsClient && meta.FindStatusCondition(cluster.Status.Conditions, condition.Type) == nil:
		return cluster, nil
	case failure != nil:
		condition.Reason, condition.Message = "Error", failure.Error()
	case cluster.DeletionTimestamp != nil:
		// Another finalizer may keep it for long, and its agent must let go now.
		condition.Reason, condition.Message = "HubClusterAdminDenied", "An operator deleted the cluster."
	case cluster.Spec.HubAcceptsClient:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, "HubClusterAdminAccepted", "An operator accepted the cluster."
	default:
		condition.Reason, condition.Message = "HubClusterAdminDenied", "An operator denied the cluster."
	}
	return c.hub.SetCondition(ctx, cluster, condition)
}
