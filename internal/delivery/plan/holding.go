package plan

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Holding is the works that one cluster has of one bundle, in the order of their parts.
type Holding []*worksummary.Work

// Survey picks an owner's works out of a cluster's, by bundle.
func Survey(owner Owner, works []*worksummary.Work) map[string]Holding {
	holdings := map[string]Holding{}
	for _, work := range works {
		if OwnerOf(work.Labels) == owner {
			holdings[bundleOf(work.Name)] = append(holdings[bundleOf(work.Name)], work)
		}
	}
	for _, h := range holdings {
		slices.SortFunc(h, func(a, b *worksummary.Work) int {
			return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
		})
	}
	return holdings
}

// LeftBehind reports a work that outlived an earlier cluster of the same name.
// It is taken up again if it is wanted, and is otherwise none of the owner's business.
func LeftBehind(work metav1.Object) bool {
	_, marked := work.GetLabels()[v1alpha1.LabelLeftBehind]
	return marked
}

// intact reports whether a work is as the hub left it.
func intact(work *worksummary.Work) bool {
	return work.DeletionTimestamp == nil && work.Written.Generation == work.Generation && !LeftBehind(work)
}

// Vacating reports a work that has nothing left but objects on their way out.
func Vacating(work *worksummary.Work) bool {
	return intact(work) && work.Written.Held > 0 && work.Written.Parts == 0
}

// Refused reports whether the agent has failed to apply some of a work as it is now.
func Refused(work *worksummary.Work) bool { return refused(work.Status.Conditions, work.Generation) }

func refused(conditions []metav1.Condition, generation int64) bool {
	return workstate.Status(conditions, workv1.WorkApplied, generation) == metav1.ConditionFalse
}

// Present leaves out the works that were left behind.
func (h Holding) Present() Holding {
	return h.only(func(work *worksummary.Work) bool { return !LeftBehind(work) })
}

func (h Holding) only(keep func(*worksummary.Work) bool) Holding {
	return slices.DeleteFunc(slices.Clone(h), func(work *worksummary.Work) bool { return !keep(work) })
}

// Whole returns the works that together have all of an input's content, or nil if any is missing or edited.
func (h Holding) Whole(input string) Holding {
	for _, first := range h {
		if first.Written.Input != input || !intact(first) {
			continue
		}
		parts := h.only(
			func(work *worksummary.Work) bool { return intact(work) && work.Written.Layout == first.Written.Layout })
		if len(parts) == first.Written.Parts {
			return parts
		}
	}
	return nil
}

// Carries reports whether the cluster has been given the input, even if not all of it is still there.
func (h Holding) Carries(input string) bool {
	return slices.ContainsFunc(h, func(work *worksummary.Work) bool { return work.Written.Input == input })
}

// Predates reports whether some work was written for an earlier cluster than the one with this UID.
func (h Holding) Predates(cluster string) bool {
	return slices.ContainsFunc(h, func(work *worksummary.Work) bool {
		return work.DeletionTimestamp == nil && work.Written.Cluster != "" && work.Written.Cluster != cluster
	})
}

// MatchedGroups lists the groups through which the cluster came by the works.
func (h Holding) MatchedGroups() (groups []string) {
	for _, work := range h {
		groups = append(groups, work.Written.MatchedGroups...)
	}
	return groups
}

// Applied reports whether there are works, and the agent has applied each as it is now.
func (h Holding) Applied() bool {
	return len(h) > 0 && !slices.ContainsFunc(h, func(work *worksummary.Work) bool {
		return workstate.Status(work.Status.Conditions, workv1.WorkApplied, work.Generation) != metav1.ConditionTrue
	})
}

// Shortfall returns the worst of the works', or nil if all are delivered.
func (h Holding) Shortfall() (worst *workstate.Shortfall) {
	for _, work := range h {
		if short := workstate.OfConditions(&work.ObjectMeta, work.Status.Conditions); short != nil &&
			(worst == nil || short.Failed && !worst.Failed) {
			worst = short
		}
	}
	return worst
}

// Ready reports whether there are works, and all are delivered.
func (h Holding) Ready() bool { return len(h) > 0 && h.Shortfall() == nil }
