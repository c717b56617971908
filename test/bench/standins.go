package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

// spareCluster is a stand-in more, with the label spare.
const spareCluster = "spare"

// standIns are accepted and available ManagedClusters that have no agent and no
// API server. The benchmark answers each generation of their works with one
// write of its status, Applied and Available, and applies no object.
type standIns struct {
	// written counts the generations seen of all works, the real cluster's too.
	written atomic.Int64
	changed reconcile.Signal
}

func (t *trial) startStandIns(ctx context.Context, n int) (*standIns, error) {
	clusters, _, err := watch(t, t.hub, kube.ManagedClusters, "", "")
	if err != nil {
		return nil, err
	}
	if err := clusters.until(
		ctx,
		func() bool { return clusters.get(clusterName).Status.Version.Kubernetes != "" },
	); err != nil {
		return nil, err
	}
	names := []string{spareCluster}
	for i := range n {
		names = append(names, fmt.Sprint("stand-in-", i))
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, name := range names {
		group.Go(func() error { return t.addStandIn(ctx, clusters, name) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	client, err := kube.New(t.hub.Config, kube.Options{})
	if err != nil {
		return nil, err
	}
	s, api := &standIns{changed: reconcile.NewSignal()}, kube.Metadata(kube.ManifestWorks).On(client)
	var works *kube.Cache[*metav1.PartialObjectMetadata]
	agents := reconcile.New(
		reconcile.Options{Name: "stand-ins", Workers: 16},
		func(ctx context.Context, key string) (time.Duration, error) {
			cluster, name, _ := strings.Cut(key, "/")
			var conditions []metav1.Condition
			for _, kind := range []string{workv1.WorkApplied, workv1.WorkAvailable} {
				conditions = append(conditions, holds(kind, works.Get(cluster, name).Generation))
			}
			_, err := api.In(cluster).
				Patch(ctx, name, types.MergePatchType, fields{"status": fields{"conditions": conditions}}, "status")
			return 0, err
		},
	)
	works = kube.NewCache(api, kube.CacheOptions[*metav1.PartialObjectMetadata]{
		Trim: kube.WithoutManagedFields[*metav1.PartialObjectMetadata],
		OnChange: func(change kube.Change[*metav1.PartialObjectMetadata]) {
			if work := change.New; change.Old == nil || change.Old.Generation != work.Generation {
				s.written.Add(1)
				if s.changed.Notify(); work.Namespace != clusterName {
					agents.Add(work.Namespace + "/" + work.Name)
				}
			}
		},
	})
	t.later(reconcile.Start(t.life, works.Run, func(ctx context.Context) { agents.Run(ctx) }))
	return s, works.Wait(ctx)
}

func holds(kind string, generation int64) metav1.Condition {
	return metav1.Condition{
		Type: kind, Status: metav1.ConditionTrue, Reason: "StandIn", ObservedGeneration: generation,
		LastTransitionTime: metav1.Now(),
	}
}

// addStandIn gives it the real cluster's version, and a lease that outlasts the trial.
func (t *trial) addStandIn(ctx context.Context, clusters *watcher[*clusterv1.ManagedCluster], name string) error {
	api := kube.ManagedClusters.On(t.hub.client)
	cluster := &clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       clusterv1.ManagedClusterSpec{HubAcceptsClient: true, LeaseDurationSeconds: 3600},
	}
	if name == spareCluster {
		cluster.Labels = map[string]string{"spare": "true"}
	}
	if _, err := api.Create(ctx, cluster); err != nil {
		return err
	}
	if err := clusters.until(
		ctx,
		func() bool { return clusters.get(name) != nil && len(clusters.get(name).Status.Conditions) > 0 },
	); err != nil {
		return err
	}
	_, err := api.Patch(ctx, name, types.JSONPatchType, []kube.Operation{
		{Op: "add", Path: "/status/version", Value: clusters.get(clusterName).Status.Version},
		{Op: "add", Path: "/status/conditions/-", Value: holds(clusterv1.ManagedClusterConditionAvailable, 0)},
	}, "status")
	return err
}

func (s *standIns) awaitWritten(ctx context.Context, generations int64) error {
	for s.written.Load() < generations {
		select {
		case <-s.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
