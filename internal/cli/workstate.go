package cli

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// unreported is the table cell of a condition that nobody has set.
const unreported = "-"

// workStatus is a condition's status as far as it describes the present spec.
func workStatus(work *workv1.ManifestWork, kind string) string {
	switch condition := meta.FindStatusCondition(work.Status.Conditions, kind); {
	case condition == nil:
		return unreported
	case condition.ObservedGeneration != work.Generation:
		return string(metav1.ConditionUnknown)
	default:
		return string(condition.Status)
	}
}

// shortfall is the first step of its delivery that a work has not reached.
type shortfall struct {
	step string
	// causes are what the agent says of it, by manifest where it can.
	causes []string
}

// shortfallOf returns nil for a work that is delivered.
func shortfallOf(work *workv1.ManifestWork) *shortfall {
	if work.DeletionTimestamp != nil {
		return &shortfall{step: "being deleted", causes: messageOf(work, workv1.WorkDeleting)}
	}
	for _, kind := range []string{workv1.WorkApplied, workv1.WorkAvailable, v1alpha1.ConditionReady} {
		condition := meta.FindStatusCondition(work.Status.Conditions, kind)
		switch {
		case condition == nil && kind == v1alpha1.ConditionReady: // stock agents do not report it
		case condition == nil || condition.ObservedGeneration != work.Generation:
			return &shortfall{step: fmt.Sprintf("the agent has not reported on generation %d", work.Generation)}
		case condition.Status != metav1.ConditionTrue:
			return &shortfall{step: "not " + strings.ToLower(kind), causes: causesOf(work, kind)}
		}
	}
	return nil
}

func causesOf(work *workv1.ManifestWork, kind string) (causes []string) {
	for _, manifest := range work.Status.ResourceStatus.Manifests {
		if condition := meta.FindStatusCondition(manifest.Conditions, kind); condition != nil && condition.Status != metav1.ConditionTrue {
			id := manifest.ResourceMeta
			causes = append(causes, objectName(id.Kind, id.Namespace, id.Name)+": "+explanation(condition))
		}
	}
	if len(causes) == 0 {
		return messageOf(work, kind)
	}
	return causes
}

func messageOf(work *workv1.ManifestWork, kind string) []string {
	if condition := meta.FindStatusCondition(work.Status.Conditions, kind); condition != nil {
		return []string{explanation(condition)}
	}
	return nil
}

func explanation(condition *metav1.Condition) string {
	return printable(cmp.Or(condition.Message, condition.Reason))
}

// brief fits a table cell or a line of progress.
func (s *shortfall) brief() string {
	const width = 200
	if len(s.causes) == 0 {
		return s.step
	}
	cause := s.causes[0]
	if runes := []rune(cause); len(runes) > width {
		cause = string(runes[:width]) + "..."
	}
	if more := len(s.causes) - 1; more > 0 {
		cause += fmt.Sprintf(" (and %d more)", more)
	}
	return s.step + ": " + cause
}

// pending gives all of the causes if the wait is given up.
func (s *shortfall) pending(cluster string) notYet {
	if len(s.causes) == 0 {
		return notYet{step: s.step, advice: "check that the agent runs, and that `spokectl get clusters " + cluster + "` shows it accepted and available"}
	}
	return notYet{step: s.brief(), full: s.step + ":\n  " + strings.Join(s.causes, "\n  ")}
}
