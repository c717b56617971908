package work

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// hubPatience is how long a starting agent waits for a silent hub before it
// turns to the saved copies.
const hubPatience = 2 * time.Second

// copyToSave is the saved.Source: a live work with as much of its status as a
// restart needs to know what is applied and what is complete.
func (a *Agent) copyToSave(key string) (work *workv1.ManifestWork, stamp string) {
	d, _ := a.desires.get(key)
	if d == nil || d.deleting {
		return nil, ""
	}
	if work = a.works.Get(a.opts.ClusterName, d.name); work == nil {
		return nil, ""
	}
	kept := &workv1.ManifestWork{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: work.Namespace, Name: work.Name, UID: work.UID, Generation: work.Generation,
			Labels: work.Labels, Annotations: map[string]string{v1alpha1.AnnotationDrift: d.driftMode},
		},
		Spec: work.Spec,
	}
	kept.Status.Conditions = slices.DeleteFunc(slices.Clone(work.Status.Conditions), func(c metav1.Condition) bool {
		return c.Status != metav1.ConditionTrue || c.Type != workv1.WorkComplete && (c.Type != workv1.WorkApplied || c.ObservedGeneration != work.Generation)
	})
	for _, m := range work.Status.ResourceStatus.Manifests {
		if meta.IsStatusConditionTrue(m.Conditions, workv1.ManifestComplete) {
			kept.Status.ResourceStatus.Manifests = append(kept.Status.ResourceStatus.Manifests, m)
		}
	}
	return kept, hash(fmt.Sprint(revisionOf(work), len(kept.Status.Conditions), len(kept.Status.ResourceStatus.Manifests)))[:digestLength]
}

// useSavedCopies stands in for a hub that is unreachable when the agent starts.
func (a *Agent) useSavedCopies(ctx context.Context) {
	patience, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	if a.works.Wait(patience) == nil {
		return
	}
	for backoff := (retry.Backoff{Max: maxRetryDelay}); retry.Sleep(ctx, backoff.Next()); {
		if _, listed := a.desires.get(""); listed {
			return
		}
		if a.inventories.Wait(ctx) != nil {
			continue
		}
		copies, err := a.saved.Load(ctx)
		if err != nil {
			a.log.Debug("saved works cannot be read yet", zap.Error(err))
			continue
		}
		for key, works := range copies {
			for _, work := range works {
				if work.Namespace == a.opts.ClusterName && key == a.inventoryName(work.Name) && usable(work, a.inventories.Get("", key)) {
					a.desires.offer(key, work)
					a.loop.Add(key)
				}
			}
		}
		return
	}
}

// usable reports whether a saved copy is of the generation last applied, with
// no deletion begun. The inventory says so before any object is touched.
func usable(work *workv1.ManifestWork, inventory *workv1.AppliedManifestWork) bool {
	if inventory == nil || inventory.DeletionTimestamp != nil || inventory.Status.EvictionStartTime != nil {
		return false
	}
	record := v1alpha1.RecordOf(inventory)
	return record.WorkUID == work.UID && record.Generation == work.Generation
}
