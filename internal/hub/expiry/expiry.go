// Package expiry deletes a completed ManifestWork once its
// ttlSecondsAfterFinished has passed.
package expiry

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

// A ManifestWorkReplicaSet would create its work again, and run it again.
const labelReplicaSet = "work.open-cluster-management.io/manifestworkreplicaset"

// deadlineOf returns when the work expires, if it does. seen is when the hub saw
// it complete, if it did, so that an agent's slow clock cuts nothing short.
func deadlineOf(w *worksummary.Work, seen time.Time) (time.Time, bool) {
	if w == nil || w.DeletionTimestamp != nil || w.Labels[labelReplicaSet] != "" || w.Spec.DeleteOption == nil || w.Spec.DeleteOption.TTLSecondsAfterFinished == nil {
		return time.Time{}, false
	}
	ttl := *w.Spec.DeleteOption.TTLSecondsAfterFinished
	complete := meta.FindStatusCondition(w.Status.Conditions, workv1.WorkComplete)
	if complete == nil || complete.Status != metav1.ConditionTrue || ttl < 0 || ttl > math.MaxInt64/int64(time.Second) {
		return time.Time{}, false
	}
	if seen.IsZero() {
		seen = complete.LastTransitionTime.Time
	}
	return seen.Add(time.Duration(ttl) * time.Second), true
}

func isComplete(w *worksummary.Work) bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, workv1.WorkComplete)
}

// New returns the job's loop, keyed by namespace/name.
func New(hub *state.Hub) *reconcile.Loop {
	works := hub.Works()
	var mu sync.Mutex
	completions := map[string]time.Time{}
	loop := reconcile.New(reconcile.Options{Name: "expiry", Workers: 4, Log: hub.Log}, func(ctx context.Context, key string) (time.Duration, error) {
		namespace, name, _ := strings.Cut(key, "/")
		w := works.Get(namespace, name)
		mu.Lock()
		deadline, ok := deadlineOf(w, completions[key])
		mu.Unlock()
		if left := time.Until(deadline); !ok || left > 0 {
			return max(left, 0), nil
		}
		// By version, in case the time to live was raised or removed just now.
		err := worksummary.Type.On(hub.Client).In(namespace).DeleteUnchanged(ctx, w)
		if apierrors.IsNotFound(err) {
			return 0, nil
		} else if err != nil {
			return 0, fmt.Errorf("delete expired work: %w", err)
		}
		hub.Log.Info("deleted a completed work at the end of its time to live", zap.String("cluster", namespace), zap.String("work", name))
		return 0, nil
	})
	works.OnChange(func(change kube.Change[*worksummary.Work]) {
		key := change.New.Namespace + "/" + change.New.Name
		mu.Lock()
		defer mu.Unlock()
		if change.Deleted || !isComplete(change.New) {
			delete(completions, key)
		} else if change.Old != nil && !isComplete(change.Old) {
			completions[key] = time.Now()
		}
		if _, ok := deadlineOf(change.New, completions[key]); ok {
			loop.Add(key)
		}
	})
	return loop
}
