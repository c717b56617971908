package work

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	isTrue    = metav1.ConditionTrue
	isFalse   = metav1.ConditionFalse
	isUnknown = metav1.ConditionUnknown

	conditionFeedback = "StatusFeedbackSynced"
	reasonWorkFailed  = "AppliedManifestWorkFailed"
	reasonNotApplied  = "NotApplied"
)

func condition(kind string, is metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: is, Reason: reason, Message: clip(message)}
}

// report tells the hub how the work stands. pruneErr is why something that it
// no longer declares is still there.
func (r *run) report(pruneErr error) {
	manifests := make([]workv1.ManifestCondition, len(r.items))
	for i, it := range r.items {
		manifests[i] = it.status()
	}
	conditions := append(aggregate(manifests), r.ownershipConditions()...)
	if applied := meta.FindStatusCondition(conditions, workv1.WorkApplied); pruneErr != nil && applied.Status == isTrue {
		*applied = condition(workv1.WorkApplied, isFalse, reasonWorkFailed, pruneErr.Error())
	}
	switch {
	case !meta.IsStatusConditionTrue(conditions, workv1.WorkApplied):
		r.setState(stateFailed)
		// Complete would end the retries.
		if complete := meta.FindStatusCondition(conditions, workv1.WorkComplete); complete != nil && complete.Status == isTrue {
			complete.Status, complete.Message = isFalse, "Not all of the work is applied."
		}
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReady):
		r.setState(stateReady)
	default:
		r.setState(stateNotReady)
	}
	stamp := func(conditions []metav1.Condition) {
		for i := range conditions {
			conditions[i].ObservedGeneration = r.work.Generation
		}
	}
	stamp(conditions)
	for _, m := range manifests {
		stamp(m.Conditions)
	}
	specSize := 0
	for i, it := range r.items {
		specSize += len(r.raw(it))
		// Each condition costs the hub dearly, and data that exists is ready.
		if it.resolved() && onlyData(*it.api) && len(it.conditions) == 0 && meta.IsStatusConditionTrue(manifests[i].Conditions, v1alpha1.ConditionReady) {
			meta.RemoveStatusCondition(&manifests[i].Conditions, v1alpha1.ConditionReady)
		}
	}
	r.submit(bounded(workv1.ManifestWorkStatus{Conditions: conditions, ResourceStatus: workv1.ManifestResourceStatus{Manifests: manifests}}, specSize))
}

// refuse reports a generation that nothing was done about.
func (r *run) refuse(cause error) {
	r.desire.tried.Store(true)
	r.setState(stateFailed)
	r.amend(condition(workv1.WorkApplied, isFalse, reasonWorkFailed, cause.Error()))
}

func (r *run) reportDeleting(remaining []objectID, cause error) {
	message := fmt.Sprintf("Waiting for %d of its objects to go, or to pass to another work that declares them; the first is %s.", len(remaining), remaining[0])
	if cause != nil {
		message = cause.Error()
	}
	r.amend(condition(workv1.WorkDeleting, isTrue, "WorkDeleting", message))
}

// amend sets one condition. The others keep the generation that they describe.
func (r *run) amend(c metav1.Condition) {
	amended := r.work.Status.DeepCopy()
	c.ObservedGeneration = r.work.Generation
	meta.SetStatusCondition(&amended.Conditions, c)
	r.submit(*amended)
}

func (r *run) submit(status workv1.ManifestWorkStatus) {
	if !r.offline() {
		r.reporter.submit(r.work, status)
	}
}

func (it *item) status() workv1.ManifestCondition {
	m := workv1.ManifestCondition{ResourceMeta: workv1.ManifestResourceMeta{
		Ordinal: int32(it.ordinal), //nolint:gosec // a work is a megabyte or so
		Group:   it.Group, Version: it.Version, Kind: it.Kind, Resource: it.id.resource, Namespace: it.namespace, Name: it.name,
	}}
	if it.api != nil {
		m.ResourceMeta.Namespace = it.id.namespace
	}
	m.Conditions = []metav1.Condition{it.appliedCondition(), it.availableCondition(), it.readyCondition()}
	if !it.resolved() {
		return m
	}
	m.StatusFeedbacks.Values = it.reading.feedback
	m.Conditions = append(m.Conditions, it.feedbackCondition())
	if reason, message := it.drift.describe(it.reportOnly()); reason != "" {
		m.Conditions = append(m.Conditions, condition(v1alpha1.ConditionDrifted, isTrue, reason, message))
	}
	// A rule may define Ready, or Available, but never claim that a manifest is applied.
	for _, c := range it.reading.conditions {
		switch i := slices.IndexFunc(m.Conditions, func(own metav1.Condition) bool { return own.Type == c.Type }); {
		case i < 0:
			m.Conditions = append(m.Conditions, c)
		case c.Type != workv1.ManifestApplied && it.failure == nil:
			m.Conditions[i] = c
		}
	}
	return m
}

func (it *item) appliedCondition() metav1.Condition {
	if it.failure == nil {
		return condition(workv1.ManifestApplied, isTrue, workv1.AppliedManifestComplete, "")
	}
	reason := workv1.AppliedManifestFailed
	if _, ok := errors.AsType[ignoreError](it.failure.err); ok {
		reason = workv1.AppliedManifestSSAIgnoreFieldError
	}
	return condition(workv1.ManifestApplied, isFalse, reason, it.failure.err.Error())
}

func (it *item) availableCondition() metav1.Condition {
	switch {
	case !it.resolved():
		return condition(workv1.ManifestAvailable, isUnknown, "IncompleteResourceMeta", "The manifest does not name an object that the cluster could have.")
	case it.reading.err != nil:
		return condition(workv1.ManifestAvailable, isUnknown, "FetchingResourceFailed", it.reading.err.Error())
	case !it.reading.exists:
		return condition(workv1.ManifestAvailable, isFalse, "ResourceNotAvailable", "The object does not exist.")
	}
	return condition(workv1.ManifestAvailable, isTrue, "ResourceAvailable", "")
}

func (it *item) readyCondition() metav1.Condition {
	switch {
	case it.failure != nil:
		return condition(v1alpha1.ConditionReady, isFalse, reasonNotApplied, it.failure.err.Error())
	case it.reading.err != nil:
		return condition(v1alpha1.ConditionReady, isUnknown, string(status.UnknownStatus), it.reading.err.Error())
	}
	health, is := it.reading.health, isFalse
	switch health.status {
	case status.CurrentStatus:
		is = isTrue
	case status.UnknownStatus:
		is = isUnknown
	}
	return condition(v1alpha1.ConditionReady, is, string(health.status), health.message)
}

func (it *item) feedbackCondition() metav1.Condition {
	switch err := errors.Join(it.reading.err, it.reading.feedbackErr); {
	case len(it.feedback) == 0:
		return condition(conditionFeedback, isTrue, "NoStatusFeedbackSynced", "")
	case err != nil:
		return condition(conditionFeedback, isFalse, "StatusFeedbackSyncFailed", err.Error())
	}
	return condition(conditionFeedback, isTrue, conditionFeedback, "")
}

// aggregate gives the work each condition of its manifests, at its worst, with
// the first manifest that is so.
func aggregate(manifests []workv1.ManifestCondition) []metav1.Condition {
	type tally struct {
		worst metav1.Condition
		of    workv1.ManifestResourceMeta
		count int
	}
	var tallies []*tally
	for _, m := range manifests {
		for _, c := range m.Conditions {
			i := slices.IndexFunc(tallies, func(t *tally) bool { return t.worst.Type == c.Type })
			switch {
			case c.Type == conditionFeedback:
			case i < 0:
				tallies = append(tallies, &tally{c, m.ResourceMeta, 1})
			case rank(c) > rank(tallies[i].worst):
				*tallies[i] = tally{c, m.ResourceMeta, 1}
			case c.Status == tallies[i].worst.Status:
				tallies[i].count++
			}
		}
	}
	conditions := make([]metav1.Condition, len(tallies))
	for i, t := range tallies {
		message := ""
		if rank(t.worst) > 0 || t.worst.Type == v1alpha1.ConditionDrifted {
			message = fmt.Sprintf("%s %s: %s", t.of.Kind, strings.TrimPrefix(t.of.Namespace+"/"+t.of.Name, "/"), t.worst.Message)
			if t.count > 1 {
				message = fmt.Sprintf("%d manifests, first %s", t.count, message)
			}
		}
		conditions[i] = condition(t.worst.Type, t.worst.Status, workReason(t.worst), message)
	}
	return conditions
}

// rank says which status prevails: False, then Unknown, but for Progressing True first.
func rank(c metav1.Condition) int {
	switch {
	case c.Status == isUnknown:
		return 1
	case (c.Status == isTrue) == (c.Type == workv1.WorkProgressing):
		return 2
	}
	return 0
}

func workReason(worst metav1.Condition) string {
	switch {
	case worst.Type == workv1.WorkApplied && worst.Status == isTrue:
		return "AppliedManifestWorkComplete"
	case worst.Type == workv1.WorkApplied:
		return reasonWorkFailed
	case worst.Type == workv1.WorkAvailable:
		return availableReasons[worst.Status]
	case strings.HasPrefix(worst.Reason, ruleReasonPrefix):
		return "ConditionRulesAggregated"
	}
	return worst.Reason
}

var availableReasons = map[metav1.ConditionStatus]string{
	isTrue: "ResourcesAvailable", isFalse: "ResourcesNotAvailable", isUnknown: "ResourcesStatusUnknown",
}
