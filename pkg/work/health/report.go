package health

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/rules"
)

// Report is what a work tells the hub about one object.
type Report struct {
	Exists bool
	// Err says why the object could not be read.
	Err     error
	Verdict Verdict

	Feedback    []workv1.FeedbackValue
	FeedbackErr error
	// Conditions are the results of the condition rules.
	Conditions []metav1.Condition
}

// Rules are the feedback and condition rules that a work has for one object.
type Rules struct {
	Feedback   []workv1.FeedbackRule
	Conditions []workv1.ConditionRule
}

// Any reports whether there is a rule. Only rules need more of an object than its Verdict.
func (r Rules) Any() bool { return len(r.Feedback)+len(r.Conditions) > 0 }

// CanComplete reports whether a rule defines the condition Complete.
func (r Rules) CanComplete() bool {
	return slices.ContainsFunc(r.Conditions, func(rule workv1.ConditionRule) bool {
		return rule.Condition == workv1.ManifestComplete
	})
}

// Progress is what Evaluate must know of the manifest besides its object.
type Progress struct {
	// Applied says that the object has the present manifest.
	Applied bool
	// Final is the report with which the manifest completed, if it has.
	Final *Report
}

// Evaluate reports on an existing object. justCompleted says that this report
// is the manifest's final one.
func (r Rules) Evaluate(
	ctx context.Context, obj *unstructured.Unstructured, verdict Verdict, progress Progress,
) (report *Report, justCompleted bool) {
	report = &Report{Exists: true, Verdict: verdict, Conditions: rules.Conditions(ctx, obj, r.Conditions)}
	report.Feedback, report.FeedbackErr = rules.Feedback(obj, r.Feedback)
	switch complete := meta.FindStatusCondition(report.Conditions, workv1.ManifestComplete); {
	case complete == nil:
	case progress.Final != nil:
		*complete = *meta.FindStatusCondition(progress.Final.Conditions, workv1.ManifestComplete)
	case complete.Status == metav1.ConditionTrue && progress.Applied:
		return report, true
	case complete.Status == metav1.ConditionTrue:
		// What finished is the object of an earlier manifest.
		complete.Status, complete.Message = metav1.ConditionFalse, "The manifest is not applied."
	}
	return report, false
}

// Absent reports on an object that does not exist. Its rules are Unknown, so
// that the rest of the work cannot complete without it. A manifest that has
// completed keeps its final report instead.
func (r Rules) Absent(ctx context.Context, kind schema.GroupVersionKind, final *Report) *Report {
	if final != nil {
		return &Report{Verdict: final.Verdict, Feedback: final.Feedback, Conditions: final.Conditions}
	}
	report := &Report{Verdict: NotFound}
	if len(r.Conditions) == 0 {
		return report
	}
	// An empty object yields the conditions' names, and shows which rules are invalid.
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(kind)
	report.Conditions = rules.Conditions(ctx, empty, r.Conditions)
	for i := range report.Conditions {
		if c := &report.Conditions[i]; c.Reason != workv1.ConditionRuleInvalid {
			c.Status, c.Reason = metav1.ConditionUnknown, workv1.ConditionRuleInternalError
			c.Message = "There is no object to evaluate the rule on."
		}
	}
	return report
}

// CompletedAndDeleted is a final report that tells nothing of the object's content.
func CompletedAndDeleted() *Report {
	return &Report{Verdict: Healthy, Conditions: []metav1.Condition{{
		Type: workv1.ManifestComplete, Status: metav1.ConditionTrue,
		Reason: workv1.ConditionRuleEvaluated, Message: "The object finished, and was deleted.",
	}}}
}

// FinalReport rebuilds the final report of a manifest from its status on the
// hub, so that a restarted agent does not run a Job again. It returns nil
// unless a rule has completed the manifest.
func FinalReport(reported *workv1.ManifestCondition) *Report {
	if reported == nil {
		return nil
	}
	final := &Report{Feedback: reported.StatusFeedbacks.Values, Verdict: Healthy}
	for _, c := range reported.Conditions {
		if SetByRule(c) {
			final.Conditions = append(final.Conditions, c)
		} else if c.Type == v1alpha1.ConditionReady && c.Status != metav1.ConditionTrue {
			final.Verdict = Verdict{status.Status(c.Reason), c.Message}
		}
	}
	if !meta.IsStatusConditionTrue(final.Conditions, workv1.ManifestComplete) {
		return nil
	}
	return final
}

// SetByRule reports whether a condition is the result of a condition rule. The
// protocol starts the reasons of all those alike.
func SetByRule(c metav1.Condition) bool { return strings.HasPrefix(c.Reason, "ConditionRule") }
