package work

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/rules"
)

// ruleReasonPrefix starts the reason of every condition that a rule sets.
const ruleReasonPrefix = "ConditionRule"

// reading is what a work may tell the hub about one version of an object.
type reading struct {
	// version is that of the sighting that caused the reading, "" for none.
	version string
	exists  bool
	// err says why the object could not be read.
	err    error
	health verdict

	feedback    []workv1.FeedbackValue
	feedbackErr error
	conditions  []metav1.Condition
}

// readAtOnce brings an item's reading up to date if that takes no request and no rule.
func (r *run) readAtOnce(it *item) bool {
	if !it.resolved() {
		return true
	}
	version := ""
	if it.live != nil {
		version = it.live.ResourceVersion
	}
	// An object that is not marked is not watched, so its absence proves nothing.
	doubtful := it.live == nil && it.failure != nil
	switch old := it.reading; {
	case old != nil && old.version == version && old.err == nil:
	case r.executor == "" && !doubtful && (!it.hasRules() || it.live == nil):
		it.reading = it.absent(version)
		if it.live != nil {
			it.reading.exists, it.reading.health = true, it.live.health
		}
	default:
		return false
	}
	return true
}

// read evaluates an item's rules. With an executor it always asks the server,
// as that user: the shared watch only says when.
func (r *run) read(ctx context.Context, it *item) {
	version := ""
	if it.live != nil {
		version = it.live.ResourceVersion
	}
	whole, err := it.last.Load(), error(nil)
	if whole == nil || r.executor != "" || it.live == nil || kube.Newer(version, whole.ResourceVersion) {
		whole, err = r.getWhole(ctx, it, it.hasRules())
	}
	if err == nil {
		it.reading, err = it.evaluate(ctx, whole, version)
	}
	if err != nil {
		it.reading = it.absent(version)
		if !apierrors.IsNotFound(err) {
			it.reading.err = err
			if it.isSecret() {
				it.reading.err = withoutValues(err)
			}
			r.after(maxRetryDelay)
		}
	}
}

func (r *run) getWhole(ctx context.Context, it *item, withData bool) (*observed, error) {
	resource := objects(r.client, *it.api, it.id.namespace)
	resource.MetadataOnly = resource.MetadataOnly && !withData
	return resource.Get(ctx, it.id.name)
}

// fetch reads the whole object in order to write it. One that has gone is a lost race.
func (r *run) fetch(ctx context.Context, it *item) (obj *unstructured.Unstructured, version string, err error) {
	whole, err := r.getWhole(ctx, it, true)
	if apierrors.IsNotFound(err) {
		err = it.lostRace(err)
	}
	if err != nil {
		return nil, "", err
	}
	obj, err = whole.object(*it.api)
	return obj, whole.ResourceVersion, err
}

func (it *item) lostRace(err error) error {
	return apierrors.NewConflict(it.GroupVersion().WithResource(it.id.resource).GroupResource(), it.id.name, err)
}

func (it *item) evaluate(ctx context.Context, whole *observed, version string) (*reading, error) {
	result := &reading{version: version, exists: true, health: whole.judge(*it.api)}
	if !it.hasRules() {
		return result, nil
	}
	obj, err := whole.object(*it.api)
	if err != nil {
		return nil, err
	}
	result.feedback, result.feedbackErr = rules.Feedback(obj, it.feedback)
	result.conditions = rules.Conditions(ctx, obj, it.conditions)
	// A manifest that has not been applied is not finished by an older object.
	switch complete := meta.FindStatusCondition(result.conditions, workv1.ManifestComplete); {
	case complete == nil:
	case it.completed != nil:
		*complete = *meta.FindStatusCondition(it.completed.conditions, workv1.ManifestComplete)
	case complete.Status == metav1.ConditionTrue && it.applied == it.digest:
		it.completed = result
	case complete.Status == metav1.ConditionTrue:
		complete.Status, complete.Message = metav1.ConditionFalse, "The manifest is not applied."
	}
	return result, nil
}

// absent is the reading of an object that is not there. Its rules are
// Unknown, so that the rest of the work cannot complete without it.
func (it *item) absent(version string) *reading {
	result := &reading{version: version, health: verdict{status.NotFoundStatus, "The object does not exist."}}
	if it.completed != nil {
		result.feedback, result.conditions, result.health = it.completed.feedback, it.completed.conditions, it.completed.health
	} else if len(it.conditions) > 0 {
		stub := &unstructured.Unstructured{}
		stub.SetGroupVersionKind(it.GroupVersionKind)
		result.conditions = unknownConditions(rules.Conditions(context.Background(), stub, it.conditions))
	}
	return result
}

func unknownConditions(conditions []metav1.Condition) []metav1.Condition {
	for i := range conditions {
		if c := &conditions[i]; c.Reason != workv1.ConditionRuleInvalid {
			c.Status, c.Reason, c.Message = metav1.ConditionUnknown, workv1.ConditionRuleInternalError, "There is no object to evaluate the rule on."
		}
	}
	return conditions
}

func (it *item) canComplete() bool {
	return slices.ContainsFunc(it.conditions, func(rule workv1.ConditionRule) bool { return rule.Condition == workv1.ManifestComplete })
}

// completeFromLastSight keeps a Job that finished and was deleted between two
// runs from being run again.
func (r *run) completeFromLastSight(ctx context.Context, it *item) {
	if last := it.last.Load(); last != nil && it.completed == nil && it.canComplete() {
		_, _ = it.evaluate(ctx, last, "") // only its effect on it.completed is wanted
		if it.completed != nil && r.executor != "" {
			// The executor did not read this, so nothing but the fact is told.
			it.completed = &reading{health: verdict{status: status.CurrentStatus}, conditions: []metav1.Condition{
				condition(workv1.ManifestComplete, isTrue, workv1.ConditionRuleEvaluated, "The object finished, and was deleted."),
			}}
		}
	}
}

// reportedStatus returns what the hub was last told of an item, perhaps by an earlier process.
func (r *run) reportedStatus(it *item) *workv1.ManifestCondition {
	r.reportedOnce.Do(func() { r.reported = byObject(r.work.Status.ResourceStatus.Manifests) })
	return r.reported[it.id]
}

func (r *run) reportedApplied(it *item) bool {
	conditions := r.work.Status.Conditions
	if reported := r.reportedStatus(it); reported != nil {
		conditions = reported.Conditions
	}
	applied := meta.FindStatusCondition(conditions, workv1.ManifestApplied)
	return applied != nil && applied.Status == metav1.ConditionTrue && applied.ObservedGeneration == r.work.Generation
}

// reportedComplete restores the final reading of a manifest from the hub.
func (r *run) reportedComplete(it *item) *reading {
	if !it.canComplete() {
		return nil
	}
	reported := r.reportedStatus(it)
	if reported == nil || !meta.IsStatusConditionTrue(reported.Conditions, workv1.ManifestComplete) {
		return nil
	}
	final := &reading{feedback: reported.StatusFeedbacks.Values, health: verdict{status: status.CurrentStatus}}
	for _, c := range reported.Conditions {
		if strings.HasPrefix(c.Reason, ruleReasonPrefix) {
			final.conditions = append(final.conditions, c)
		} else if c.Type == v1alpha1.ConditionReady && c.Status != metav1.ConditionTrue {
			final.health = verdict{status.Status(c.Reason), c.Message}
		}
	}
	if meta.FindStatusCondition(final.conditions, workv1.ManifestComplete) == nil {
		return nil
	}
	return final
}
