package accept

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// WaitAvailable waits until a cluster that Accept has accepted has joined and is available.
func (s *Session) WaitAvailable(ctx context.Context, accepted Result) error {
	return s.watcher.Until(ctx, s.progress(accepted.Cluster), func() error {
		if err := checkAvailable(s.clusters.Get("", accepted.Cluster)); err != nil || accepted.newHeartbeat == nil {
			return err
		}
		return accepted.newHeartbeat()
	})
}

// watchHeartbeat returns a check that passes once the cluster's Lease is renewed. Right after a replacement the
// cluster's conditions are still those of the old agent, so they do not show that the new one runs.
func (s *Session) watchHeartbeat(ctx context.Context, cluster string) (check func() error, err error) {
	leases := await.Watch(s.watcher, kube.Leases.On(s.hub).In(cluster), kube.Named(ocm.LeaseName))
	if err := leases.Wait(ctx); err != nil {
		return nil, fmt.Errorf("watch its heartbeat: %w", err)
	}
	renewed := func() *metav1.MicroTime {
		if lease := leases.Get(cluster, ocm.LeaseName); lease != nil {
			return lease.Spec.RenewTime
		}
		return nil
	}
	before := renewed()
	return func() error {
		if renewed().Equal(before) {
			return await.NotYet{Step: "the new agent has sent no heartbeat", Advice: explain.CheckAgent}
		}
		return nil
	}, nil
}

// checkAvailable returns a NotYet for the first step of joining that the cluster has not completed.
func checkAvailable(cluster *clusterv1.ManagedCluster) error {
	if cluster == nil {
		return errors.New("it was deleted")
	}
	for _, stage := range []struct{ condition, step, advice string }{
		{clusterv1.ManagedClusterConditionHubAccepted, "the hub has not granted its rights", explain.CheckHub},
		{clusterv1.ManagedClusterConditionJoined, "the agent has not joined", explain.CheckAgent},
		{clusterv1.ManagedClusterConditionAvailable, "the cluster is not available", explain.CheckAgent},
	} {
		if meta.IsStatusConditionTrue(cluster.Status.Conditions, stage.condition) {
			continue
		}
		if condition := meta.FindStatusCondition(cluster.Status.Conditions, stage.condition); condition != nil {
			stage.advice += " (" + explain.Printable(condition.Message) + ")"
		}
		return await.NotYet{Step: stage.step, Advice: stage.advice}
	}
	return nil
}
