package work

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// statusInterval is the least time between two writes about one generation,
// which merges a burst of changes without delaying the first.
const statusInterval = 100 * time.Millisecond

type hubWorks = kube.Resource[*metav1.PartialObjectMetadata]

// reporter writes status to the hub. It has a loop of its own, so that a slow
// or absent hub never holds up a repair.
type reporter struct {
	works   *kube.Cache[*workv1.ManifestWork]
	hub     hubWorks
	limiter *Limiter
	// written is told of each work whose status has changed.
	written func(work string)
	loop    *reconcile.Loop

	mu      sync.Mutex
	reports map[string]*report // by namespace/name
}

// report is the latest status of one work; it is dropped once written and past statusInterval.
type report struct {
	uid        types.UID
	generation int64
	status     *workv1.ManifestWorkStatus // nil once written
	notBefore  time.Time
}

func newReporter(works *kube.Cache[*workv1.ManifestWork], hub hubWorks, limiter *Limiter, written func(string), log *zap.Logger) *reporter {
	p := &reporter{works: works, hub: hub, limiter: limiter, written: written, reports: map[string]*report{}}
	p.loop = reconcile.New(reconcile.Options{Name: "status", Workers: workers, Log: log}, p.reconcile)
	return p
}

func (p *reporter) submit(work *workv1.ManifestWork, status workv1.ManifestWorkStatus) {
	key := work.Namespace + "/" + work.Name
	next := &report{uid: work.UID, generation: work.Generation, status: &status}
	p.mu.Lock()
	if last := p.reports[key]; last != nil && last.uid == next.uid && last.generation == next.generation {
		next.notBefore = last.notBefore
	}
	p.reports[key] = next
	p.mu.Unlock()
	p.loop.Add(key)
}

// resume writes what was held back while the hub was away.
func (p *reporter) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range maps.Keys(p.reports) {
		p.loop.Add(key)
	}
}

func (p *reporter) reconcile(ctx context.Context, key string) (time.Duration, error) {
	p.mu.Lock()
	due := p.reports[key]
	p.mu.Unlock()
	if due == nil || !p.works.Current() || p.limiter.get().NoStatus {
		return 0, nil
	}
	if wait := time.Until(due.notBefore); wait > 0 {
		return wait, nil
	}
	wrote, err := p.write(ctx, key, due)
	if err != nil {
		return 0, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch latest := p.reports[key]; {
	case wrote && latest.generation == due.generation:
		rest := *latest
		if rest.notBefore = time.Now().Add(statusInterval); latest == due {
			rest.status = nil
		}
		p.reports[key] = &rest
		return statusInterval, nil
	case latest == due:
		delete(p.reports, key)
	}
	return 0, nil
}

func (p *reporter) write(ctx context.Context, key string, due *report) (wrote bool, err error) {
	namespace, name, _ := strings.Cut(key, "/")
	work := p.works.Get(namespace, name)
	if due.status == nil || work == nil || work.UID != due.uid || work.Generation < due.generation {
		return false, nil
	}
	status := merge(*due.status, work.Status, metav1.Now().Rfc3339Copy())
	if sameStatus(status, work.Status) {
		return false, nil
	}
	if _, err := p.replace(ctx, work, status); apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("write status: %w", err)
	}
	p.written(name)
	return true, nil
}

// setCondition writes one condition at once, and returns the work as the hub then has it.
func (p *reporter) setCondition(ctx context.Context, work *workv1.ManifestWork, c metav1.Condition) (*workv1.ManifestWork, error) {
	status := work.Status
	status.Conditions = append(withoutCondition(status.Conditions, c.Type), c)
	return p.replace(ctx, work, status)
}

func (p *reporter) replace(ctx context.Context, work *workv1.ManifestWork, status workv1.ManifestWorkStatus) (*workv1.ManifestWork, error) {
	// The server ignores a spec here, so none is sent: that is cheaper than any patch.
	written, err := p.hub.Replace(ctx, work.Name, &workv1.ManifestWork{ObjectMeta: work.ObjectMeta, Status: status}, "status")
	if err != nil {
		return nil, err
	}
	// The write was conditional, so this is exactly what the hub has now.
	known := *work
	known.Status, known.ResourceVersion = status, written.ResourceVersion
	return p.works.Store(&known), nil
}

func withoutCondition(conditions []metav1.Condition, kind string) []metav1.Condition {
	return slices.DeleteFunc(slices.Clone(conditions), func(c metav1.Condition) bool { return c.Type == kind })
}

// transient lists the conditions of a work that are absent unless they are true.
var transient = []string{v1alpha1.ConditionDrifted, v1alpha1.ConditionLeftOver, v1alpha1.ConditionOwnershipUnknown}

// merge dates next's conditions from old's, and keeps those that others set on the work.
func merge(next, old workv1.ManifestWorkStatus, now metav1.Time) workv1.ManifestWorkStatus {
	date := func(conditions, before []metav1.Condition) []metav1.Condition {
		conditions = slices.Clone(conditions)
		for i := range conditions {
			c := &conditions[i]
			if was := meta.FindStatusCondition(before, c.Type); was != nil && was.Status == c.Status {
				c.LastTransitionTime = was.LastTransitionTime
			} else {
				c.LastTransitionTime = now
			}
		}
		return conditions
	}
	// Only setCondition may write ObjectsAdded, or a late report could hide a restore.
	next.Conditions = date(withoutCondition(next.Conditions, v1alpha1.ConditionObjectsAdded), old.Conditions)
	for _, c := range old.Conditions {
		ours := slices.Contains(transient, c.Type) || strings.HasPrefix(c.Reason, ruleReasonPrefix)
		if !ours && meta.FindStatusCondition(next.Conditions, c.Type) == nil {
			next.Conditions = append(next.Conditions, c)
		}
	}
	before := byObject(old.ResourceStatus.Manifests)
	manifests := slices.Clone(next.ResourceStatus.Manifests)
	for i := range manifests {
		var was []metav1.Condition
		if i < len(old.ResourceStatus.Manifests) && old.ResourceStatus.Manifests[i].ResourceMeta == manifests[i].ResourceMeta {
			was = old.ResourceStatus.Manifests[i].Conditions
		} else if moved := before[idOf(manifests[i].ResourceMeta)]; moved != nil {
			was = moved.Conditions
		}
		manifests[i].Conditions = date(manifests[i].Conditions, was)
	}
	next.ResourceStatus.Manifests = manifests
	return next
}

// sameStatus compares a merged status with the one that it was merged with.
func sameStatus(a, b workv1.ManifestWorkStatus) bool {
	return slices.Equal(a.Conditions, b.Conditions) &&
		slices.EqualFunc(a.ResourceStatus.Manifests, b.ResourceStatus.Manifests, func(a, b workv1.ManifestCondition) bool {
			return a.ResourceMeta == b.ResourceMeta && slices.Equal(a.Conditions, b.Conditions) &&
				slices.EqualFunc(a.StatusFeedbacks.Values, b.StatusFeedbacks.Values, func(a, b workv1.FeedbackValue) bool { return reflect.DeepEqual(a, b) })
		})
}

func idOf(m workv1.ManifestResourceMeta) objectID {
	return objectID{m.Group, m.Resource, m.Namespace, m.Name}
}

func byObject(manifests []workv1.ManifestCondition) map[objectID]*workv1.ManifestCondition {
	index := make(map[objectID]*workv1.ManifestCondition, len(manifests))
	for i, m := range slices.Backward(manifests) { // the first of two duplicates is the one applied
		index[idOf(m.ResourceMeta)] = &manifests[i]
	}
	return index
}
