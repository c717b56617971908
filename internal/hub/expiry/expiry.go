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

// labelReplicaSet marks the works of a ManifestWorkReplicaSet. They never expire, because the replica set would
// create them again, and the cluster would run them again.
const labelReplicaSet = "work.open-cluster-management.io/manifestworkreplicaset"

// deadlineOf returns when a work expires, and false if it does not. seen is when the hub saw the work complete, or
// zero if it did not. That time is preferred to the condition's, because an agent with a slow clock would otherwise
// make the work expire early.
func deadlineOf(w *worksummary.Work, seen time.Time) (time.Time, bool) {
	if w == nil || w.DeletionTimestamp != nil || w.Labels[labelReplicaSet] != "" {
		return time.Time{}, false
	}
	if w.Spec.DeleteOption == nil || w.Spec.DeleteOption.TTLSecondsAfterFinished == nil {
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

// New returns the controller's loop. Its keys are the namespace/name of works.
func New(hub *state.Hub) *reconcile.Loop {
	works := hub.Works()
	var mu sync.Mutex
	completions := map[string]time.Time{}
	options := reconcile.Options{Name: "expiry", Workers: 4, Log: hub.Log}
	loop := reconcile.New(options, func(ctx context.Context, key string) (time.Duration, error) {
		namespace, name, _ := strings.Cut(key, "/")
		w := works.Get(namespace, name)
		mu.Lock()
		deadline, ok := deadlineOf(w, completions[key])
		mu.Unlock()
		if left := time.Until(deadline); !ok || left > 0 {
			return max(left, 0), nil
		}
		// Delete only the version that was read, in case someone has just raised or removed the time to live.
		err := worksummary.Type.On(hub.Client).In(namespace).DeleteUnchanged(ctx, w)
		if apierrors.IsNotFound(err) {
			return 0, nil
		} else if err != nil {
			return 0, fmt.Errorf("delete expired work: %w", err)
		}
		hub.Log.Info("deleted a completed work at the end of its time to live",
			zap.String("cluster", namespace), zap.String("work", name))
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
