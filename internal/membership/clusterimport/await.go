package clusterimport

import (
	"context"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
)

// AwaitJoined waits until the imported cluster has joined the hub.
func (i Import) AwaitJoined(ctx context.Context, progress await.Progress) error {
	watcher := await.NewWatcher(ctx)
	defer watcher.Stop()
	clusters := await.Watch(watcher, kube.ManagedClusters.On(i.Hub), kube.Named(i.Agent.ClusterName))
	if err := clusters.Wait(ctx); err != nil {
		return err
	}
	err := watcher.Until(ctx, progress, func() error {
		switch cluster := clusters.Get("", i.Agent.ClusterName); {
		case cluster == nil:
			return await.NotYet{Step: "the agent's request is not on the hub", Advice: explain.CheckAgent}
		case !cluster.Spec.HubAcceptsClient:
			return await.NotYet{Step: "the hub has not accepted the cluster", Advice: explain.CheckHub}
		case !Joined(cluster):
			return await.NotYet{Step: "the agent has not joined", Advice: explain.CheckAgent}
		}
		return nil
	})
	if err != nil {
		return err
	}
	// The cluster that joined may be another one that has taken the name meanwhile. Check then fails.
	_, err = i.Check(ctx)
	return err
}
