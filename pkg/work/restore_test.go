package work

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestRestored(t *testing.T) {
	added := metav1.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)
	type work = workv1.ManifestWork
	noteAt := func(w *work, offset time.Duration) {
		w.Status.Conditions[1].LastTransitionTime = metav1.NewTime(added.Add(offset))
	}
	for name, c := range map[string]struct {
		change func(*work, *v1alpha1.Record)
		want   bool
	}{
		"unchanged":              {func(*work, *v1alpha1.Record) {}, false},
		"edited":                 {func(w *work, _ *v1alpha1.Record) { w.Generation++ }, false},
		"replaced with kubectl":  {func(w *work, _ *v1alpha1.Record) { w.Finalizers = nil }, false},
		"stopped after the note": {func(w *work, _ *v1alpha1.Record) { noteAt(w, time.Second) }, false},
		"a stock inventory":      {func(_ *work, r *v1alpha1.Record) { *r = v1alpha1.Record{} }, false},
		"another UID":            {func(w *work, _ *v1alpha1.Record) { w.UID = "other" }, true},
		"earlier generation":     {func(w *work, _ *v1alpha1.Record) { w.Generation-- }, true},
		"edited since a restore": {func(w *work, _ *v1alpha1.Record) { w.Generation += 5; noteAt(w, -time.Second) }, true},
		"before any addition":    {func(w *work, _ *v1alpha1.Record) { w.Status.Conditions = w.Status.Conditions[:1] }, true},
		"before any agent": {func(w *work, r *v1alpha1.Record) {
			w.Finalizers, w.Status.Conditions, r.LastAddition = nil, nil, metav1.Time{}
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := &work{ObjectMeta: metav1.ObjectMeta{UID: "w", Generation: 3, Finalizers: []string{workv1.ManifestWorkFinalizer}}}
			w.Status.Conditions = []metav1.Condition{
				{Type: workv1.WorkApplied}, {Type: v1alpha1.ConditionObjectsAdded, LastTransitionTime: added},
			}
			record := v1alpha1.Record{WorkUID: "w", Generation: 3, LastAddition: added}
			c.change(w, &record)
			assert.Equal(t, c.want, restored(w, record))
		})
	}
}
