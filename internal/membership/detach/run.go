package detach

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Result is what a detach did.
type Result struct {
	// HubMessage is the last message of the ManagedCluster's Deleting condition, in which
	// the hub says what became of the works. It may be set even if Run fails.
	HubMessage string
	// LeftBehind names the works that are still on the hub. With Force there are none.
	LeftBehind []string
	// NameReused is true if a new ManagedCluster has the name by now. Run leaves that one alone.
	NameReused bool
}

// Run carries out the plan, and waits until the ManagedCluster is gone.
func (p Plan) Run(ctx context.Context, hub *kube.Client, progress await.Progress) (result Result, err error) {
	if p.Cluster != nil {
		if result.HubMessage, err = p.deleteCluster(ctx, hub, progress); err != nil {
			return result, err
		}
	}
	var remaining kube.Selector
	switch _, err := kube.ManagedClusters.On(hub).Get(ctx, p.Name); {
	case err == nil:
		// Works without this label belong to the new cluster.
		result.NameReused, remaining.Labels = true, v1alpha1.LabelLeftBehind
	case !explain.Absent(err):
		return result, err
	}
	api := kube.Metadata(kube.ManifestWorks).On(hub).In(p.Name)
	works, err := api.List(ctx, remaining)
	if err != nil {
		return result, err
	}
	for _, work := range works {
		if !p.Force {
			result.LeftBehind = append(result.LeftBehind, work.Name)
			continue
		}
		if _, err = api.SetFinalizer(ctx, work, workv1.ManifestWorkFinalizer, false); err == nil {
			_, err = api.Delete(ctx, work.Name, work.UID)
		}
		if err != nil && !explain.Absent(err) {
			return result, fmt.Errorf("remove work %s: %w", work.Name, err)
		}
	}
	return result, nil
}

// deleteCluster deletes the ManagedCluster and waits until it is gone. It returns Result.HubMessage.
func (p Plan) deleteCluster(ctx context.Context, hub *kube.Client, progress await.Progress) (string, error) {
	api := kube.ManagedClusters.On(hub)
	watcher := await.NewWatcher(ctx)
	defer watcher.Stop()
	// The watch starts before the deletion, because the hub writes its message just before the object disappears.
	var message string // written only by the watch, and read once that has stopped
	clusters := await.WatchChanges(watcher, api, kube.Named(p.Name), func(c kube.Change[*clusterv1.ManagedCluster]) {
		deleting := meta.FindStatusCondition(c.New.Status.Conditions, clusterv1.ManagedClusterConditionDeleting)
		if deleting != nil {
			message = deleting.Message
		}
	})
	if err := clusters.Wait(ctx); err != nil {
		return "", err
	}
	err := p.annotatePurge(ctx, hub)
	if err == nil {
		_, err = api.Delete(ctx, p.Name, p.Cluster.UID)
	}
	if err != nil && !explain.Absent(err) {
		return "", err
	}
	err = watcher.Until(ctx, progress, func() error {
		switch current := clusters.Get("", p.Name); {
		case current == nil || current.UID != p.Cluster.UID:
			return nil
		case slices.Contains(current.Finalizers, clusterv1.ManagedClusterFinalizer):
			return await.NotYet{Step: "the hub is removing its works", Advice: explain.CheckHub + ", and run this again"}
		default:
			advice := fmt.Sprintf("it has the finalizers %q", current.Finalizers)
			return await.NotYet{Step: "the cluster is being deleted", Advice: advice}
		}
	})
	watcher.Stop()
	return message, err
}

// annotatePurge sets the annotation that asks the hub for a purge. Without
// Purge, it removes the annotation that an interrupted purge may have left.
func (p Plan) annotatePurge(ctx context.Context, hub *kube.Client) error {
	// The hub honours the annotation only if its time is close to that of the deletion.
	var requestedAt *metav1.Time // null removes the annotation
	switch {
	case p.Purge && p.Cluster.DeletionTimestamp != nil:
		requestedAt = p.Cluster.DeletionTimestamp
	case p.Purge:
		requestedAt = &metav1.Time{Time: time.Now()}
	case p.Cluster.Annotations[v1alpha1.AnnotationPurge] == "":
		return nil
	}
	var patch struct {
		Metadata struct {
			UID         types.UID               `json:"uid"`
			Annotations map[string]*metav1.Time `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.UID = p.Cluster.UID
	patch.Metadata.Annotations = map[string]*metav1.Time{v1alpha1.AnnotationPurge: requestedAt}
	_, err := kube.ManagedClusters.On(hub).Patch(ctx, p.Name, types.MergePatchType, patch)
	return err
}
