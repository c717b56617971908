// Package departure removes the works of a cluster that is being deleted, in
// such a way that its workloads stay unless a purge was asked for.
package departure

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	// An agent has this long to finish one more work. A purge waits for pods to end.
	patience      = 10 * time.Second
	purgePatience = time.Minute
	namesInReport = 50

	orphanPatch     = `{"spec": {"deleteOption": {"propagationPolicy": "Orphan", "selectivelyOrphans": null, "ttlSecondsAfterFinished": null}}}`
	leftBehindPatch = `{"metadata": {"labels": {"` + v1alpha1.LabelLeftBehind + `": "true"}}}`
)

// Desk sees clusters off. The acceptance job calls it, since their rights must outlast Drain and end before Sweep.
type Desk struct {
	hub   *state.Hub
	works *state.Shared[*worksummary.Work]

	mu       sync.Mutex
	draining map[string]progress
}

// progress is the fewest works that a cluster has had, and since when.
type progress struct {
	works int
	since time.Time
}

// New returns a Desk that calls wake when a departing cluster's works change.
func New(hub *state.Hub, wake func(cluster string)) *Desk {
	d := &Desk{hub: hub, works: hub.Works(), draining: map[string]progress{}}
	clusters := hub.Clusters()
	d.works.OnChange(func(change kube.Change[*worksummary.Work]) {
		if cluster := clusters.Get("", change.New.Namespace); cluster != nil && cluster.DeletionTimestamp != nil {
			wake(cluster.Name)
		}
	})
	return d
}

// DeleteIfLeft deletes a cluster that has said it left.
func (d *Desk) DeleteIfLeft(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	if !managedcluster.HasUnjoined(cluster) {
		return nil
	}
	return gone(kube.ManagedClusters.On(d.hub.Client).DeleteUnchanged(ctx, cluster))
}

// Drain takes a deleted cluster's works from its agent in good order. It returns
// how long it may still wait for that, or zero. cluster may be nil.
func (d *Desk) Drain(ctx context.Context, name string, cluster *clusterv1.ManagedCluster) (time.Duration, error) {
	if cluster == nil || cluster.DeletionTimestamp == nil || !slices.Contains(cluster.Finalizers, clusterv1.ManagedClusterFinalizer) {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.draining, name)
		return 0, nil
	}
	works := d.works.In(name)
	if len(works) == 0 || !listening(cluster) {
		return 0, nil
	}
	if detached, err := d.detached(ctx, cluster); err != nil {
		return patience, err
	} else if !detached {
		return 0, nil
	}
	wait := patience
	if purges(cluster) && slices.ContainsFunc(works, acknowledged) {
		wait = purgePatience
	}
	if wait -= d.stalled(name, len(works)); wait <= 0 {
		return 0, nil
	}
	return wait, each(works, func(work *worksummary.Work) error {
		_, err := d.advance(ctx, work, cluster)
		return err
	})
}

// detached reports whether somebody deleted this very cluster. If it is being
// deleted along with its CRD, its works stay, even if it is marked for a purge.
func (d *Desk) detached(ctx context.Context, cluster *clusterv1.ManagedCluster) (bool, error) {
	return kube.ManagedClusters.On(d.hub.Client).IntactSince(ctx, cluster.DeletionTimestamp)
}

// LeaveWorksBehind labels all works of a cluster that is being deleted along with
// its CRD, so that no token can hand them to another cluster of that name.
func LeaveWorksBehind(ctx context.Context, client *kube.Client, cluster string) error {
	api := worksummary.Type.On(client).In(cluster)
	works, err := api.List(ctx, kube.Selector{Labels: "!" + v1alpha1.LabelLeftBehind})
	if gone(err) != nil {
		return fmt.Errorf("list the cluster's works: %w", err)
	}
	return each(works, func(work *worksummary.Work) error {
		return withRoom(ctx, client, work, func(work *worksummary.Work) error {
			_, err := api.Patch(ctx, work.Name, types.MergePatchType, json.RawMessage(leftBehindPatch))
			return err
		})
	})
}

// acknowledged reports whether an agent is at work on the deletion.
func acknowledged(work *worksummary.Work) bool {
	return slices.ContainsFunc(work.Status.Conditions, func(c metav1.Condition) bool { return c.Type == workv1.WorkDeleting })
}

func (d *Desk) stalled(name string, works int) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last, ok := d.draining[name]; !ok || works < last.works {
		d.draining[name] = progress{works: works, since: time.Now()}
	}
	return time.Since(d.draining[name].since)
}

// advance does all that needs no answer from the agent. It returns the work, or nil once that is gone.
func (d *Desk) advance(ctx context.Context, work *worksummary.Work, cluster *clusterv1.ManagedCluster) (_ *worksummary.Work, err error) {
	api := worksummary.Type.On(d.hub.Client).In(work.Namespace)
	if next(work, cluster) == orphan {
		if work, err = api.Patch(ctx, work.Name, types.MergePatchType, json.RawMessage(orphanPatch)); err != nil {
			return nil, gone(err)
		}
		d.works.Store(work)
	}
	if next(work, cluster) != remove {
		return work, nil
	}
	// By version, so that an edit since cannot have taken the orphaning back.
	remaining, err := api.DeleteVersion(ctx, work)
	if remaining != nil {
		d.works.Store(remaining)
	}
	return remaining, gone(err)
}

// Sweep deals with the works that the agent, which now has no rights, did not
// finish. It reports them in the cluster's condition Deleting, and returns the cluster.
func (d *Desk) Sweep(ctx context.Context, cluster *clusterv1.ManagedCluster) (*clusterv1.ManagedCluster, error) {
	if !slices.Contains(cluster.Finalizers, clusterv1.ManagedClusterFinalizer) {
		return cluster, nil
	}
	if detached, err := d.detached(ctx, cluster); err != nil {
		return nil, err
	} else if !detached {
		return cluster, LeaveWorksBehind(ctx, d.hub.Client, cluster.Name)
	}
	api := worksummary.Type.On(d.hub.Client).In(cluster.Name)
	works, err := api.List(ctx, kube.Selector{})
	if err != nil {
		return nil, fmt.Errorf("list the cluster's works: %w", err)
	}
	// Before any goes, so that a crash midway leaves the report whole.
	if len(works) > 0 && !slices.ContainsFunc(cluster.Status.Conditions, func(c metav1.Condition) bool { return c.Type == clusterv1.ManagedClusterConditionDeleting }) {
		if cluster, err = d.hub.SetCondition(ctx, cluster, unfinished(works)); err != nil {
			return nil, err
		}
	}
	sweep := func(work *worksummary.Work) error {
		switch work, err := d.advance(ctx, work, cluster); {
		case work == nil:
			return err
		case work.DeletionTimestamp == nil:
			_, err = api.Patch(ctx, work.Name, types.MergePatchType, json.RawMessage(leftBehindPatch))
			return gone(err)
		default:
			_, err = api.SetFinalizer(ctx, work, workv1.ManifestWorkFinalizer, false)
			return gone(err)
		}
	}
	return cluster, each(works, func(work *worksummary.Work) error { return withRoom(ctx, d.hub.Client, work, sweep) })
}

func unfinished(works []*worksummary.Work) metav1.Condition {
	var names []string
	for _, work := range works[:min(len(works), namesInReport)] {
		names = append(names, work.Name)
	}
	if more := len(works) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return metav1.Condition{
		Type: clusterv1.ManagedClusterConditionDeleting, Status: metav1.ConditionFalse, Reason: clusterv1.ConditionDeletingReasonResourceRemaining,
		Message: "No agent finished these works, so their objects stay on the cluster: " + strings.Join(names, ", "),
	}
}

func each(works []*worksummary.Work, do func(*worksummary.Work) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, work := range works {
		group.Go(func() error {
			if err := do(work); err != nil {
				return fmt.Errorf("remove work %s: %w", work.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func gone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
