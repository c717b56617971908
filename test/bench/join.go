package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// join starts the agent and accepts it. It makes the two writes of `spokectl
// accept` itself, so that the CLI's start is not counted as the agent's.
func (t *trial) join(ctx context.Context) error {
	csrs, _, err := watch(t, t.hub, kube.CSRs, "", clusterv1.ClusterNameLabelKey+"="+clusterName)
	if err != nil {
		return err
	}
	clusters, _, err := watch(t, t.hub, kube.ManagedClusters, "", "")
	if err != nil {
		return err
	}

	started := time.Now()
	if err := t.startAgent(ctx); err != nil {
		return err
	}
	if err := csrs.until(ctx, func() bool { return csrs.first() != nil }); err != nil {
		return fmt.Errorf("wait for the agent's CSR: %w", err)
	}
	if err := clusters.until(ctx, func() bool { return clusters.get(clusterName) != nil }); err != nil {
		return fmt.Errorf("wait for the agent's ManagedCluster: %w", err)
	}
	t.toCSR, started = time.Since(started), time.Now()

	approved := auth.WithVerdict(csrs.first(), certificatesv1.CertificateApproved, "OperatorApproved",
		"Approved by the benchmark.")
	if _, err := kube.CSRs.On(t.hub.client).Update(ctx, approved, "approval"); err != nil {
		return err
	}
	accepted := json.RawMessage(`{"spec":{"hubAcceptsClient":true}}`)
	if _, err := kube.ManagedClusters.On(t.hub.client).
		Patch(ctx, clusterName, types.MergePatchType, accepted); err != nil {
		return err
	}
	if err := clusters.until(ctx, func() bool {
		return meta.IsStatusConditionTrue(clusters.get(clusterName).Status.Conditions,
			clusterv1.ManagedClusterConditionAvailable)
	}); err != nil {
		return fmt.Errorf("wait for the cluster to be available: %w", err)
	}
	t.toAvailable = time.Since(started)
	return nil
}

// admitFloor gives the floor, which does not register, an accepted cluster and
// an agent's rights over its works. It returns the floor's kubeconfig for the hub.
func (t *trial) admitFloor(ctx context.Context) (string, error) {
	cluster := &clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Name: clusterName}, Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
	}
	if _, err := kube.ManagedClusters.On(t.hub.client).Create(ctx, cluster); err != nil {
		return "", err
	}
	id := auth.Identity{Cluster: clusterName, Agent: floor}
	bindings := kube.Type[*rbacv1.RoleBinding]{
		Group: rbacv1.GroupName, Version: "v1", Kind: "RoleBinding", Resource: "rolebindings",
	}
	_, err := bindings.On(t.hub.client).In(clusterName).CreateWithNamespace(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: floor},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: id.User()}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: ocm.WorkRole},
	})
	if err != nil {
		return "", err
	}
	return t.hub.KubeconfigFor(id.User(), id.Subject().Organization...)
}
