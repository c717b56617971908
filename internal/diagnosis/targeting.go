package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const checkHub = "check that spokelet-hub runs"

func (s *Snapshot) targeting(asked subject) Finding {
	switch {
	case s.Cluster.Value == nil && !s.Cluster.Forbidden:
		return found(Skipped, "there is no cluster to select")
	case asked.order != nil:
		return s.ordered(asked)
	case s.Works.Forbidden:
		return unread("its works")
	case s.Work == "" && len(asked.works) == 0:
		return found(OK, "the hub has no work for it; name a delivery or a repo to learn why")
	case s.Work == "":
		return found(OK, "the hub has %s for it", count(len(asked.works), "work"))
	case len(asked.works) > 0 && asked.works[0].Labels[v1alpha1.LabelBundle] != "" && (s.Delivery.Forbidden || s.Repos.Forbidden):
		return found(Unchecked, "the hub has %s for it, but you may not read the delivery or repo behind that", names(asked.works))
	case len(asked.works) > 0:
		return found(OK, "the hub has %s for it", names(asked.works))
	}
	missing := found(Broken, "it has no work %s, and no delivery or repo has that name", s.Work)
	if s.Delivery.Forbidden || s.Repos.Forbidden {
		missing = found(Broken, "it has no work %s, and you may not read the deliveries and repos that might say why", s.Work)
	}
	if len(s.Works.Value) > 0 {
		missing = missing.with("it has " + workstate.Clip(names(s.Works.Value), 300))
	}
	return missing.fix("check the name (for a bundle, ask about its repo), or deliver it", fmt.Sprintf("spokectl apply %s -f PATH --cluster %s", s.Work, s.Name))
}

// ordered judges a Delivery or a GitRepo, as far as the writing of its works.
func (s *Snapshot) ordered(asked subject) Finding {
	order, owner := asked.order, asked.order.Owner()
	if order.DeletionTimestamp != nil {
		return found(Broken, "%s is being deleted", owner).fix("create it again once it is gone", "")
	}
	selected := s.selection(order)
	if selected.Verdict == Broken {
		return selected
	}
	ready := meta.FindStatusCondition(order.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case order.Spec.Paused:
		return found(Broken, "%s is paused, so nothing new is fetched or written", owner).fix("resume it", order.command("resume"))
	case ready == nil:
		return found(Broken, "the hub has not taken up %s, which was created %s ago", owner, s.age(order.CreationTimestamp.Time)).fix(checkHub, "")
	case order.Status.ObservedGeneration != order.Generation:
		return found(Broken, "the status of %s is stale: it is %s old and describes generation %d, not %d",
			owner, s.age(reportedAt(order, order.Status.Conditions)), order.Status.ObservedGeneration, order.Generation).fix(checkHub, "")
	case ready.Reason == v1alpha1.ReasonFetchFailed:
		return found(Broken, "%s cannot be fetched", owner).with(ready.Message).fix("mend its address, branch or credentials, and fetch again", order.command("sync"))
	case ready.Reason == v1alpha1.ReasonBadContent && owner.IsRepo():
		return found(Broken, "%s does not render", owner).with(ready.Message).fix("push a commit that mends it; `spokectl render` tries a checkout", "")
	case ready.Reason == v1alpha1.ReasonBadContent:
		return found(Broken, "%s has an object that cannot be delivered", owner).with(ready.Message).fix("mend it, and apply it again", "")
	case s.Cluster.Value != nil && !group.Ready(s.Cluster.Value):
		return selected // a later link says why the cluster takes nothing
	}
	return s.written(asked, selected, ready.Message)
}

// written looks for a reason for which the hub holds back a cluster that is selected.
func (s *Snapshot) written(asked subject, selected Finding, progress string) Finding {
	owner, status := asked.order.Owner(), asked.order.Status
	var own v1alpha1.Example
	unnamed := status.Clusters.Waiting + status.Clusters.Failed
	for _, example := range status.Examples {
		if example.Cluster == s.Name {
			own = example
		}
		if example.State == v1alpha1.StateWaiting || example.State == v1alpha1.StateFailed {
			unnamed--
		}
	}
	// A failure of the agent's shows in the order's status too, and belongs to a later link.
	agentFailed := slices.ContainsFunc(s.of(asked.order, own.Bundle).works, func(work *workv1.ManifestWork) bool {
		short := workstate.Of(work)
		return short != nil && short.Failed
	})
	reason := strings.TrimPrefix(own.Bundle+": "+own.Reason, ": ")
	meant := asked.bundle == "" || own.Bundle == "" || own.Bundle == asked.bundle

	switch {
	case meant && own.State == v1alpha1.StateWaiting:
		return found(Broken, "%s holds it back", owner).with(reason).fix("wait, or mend what it waits for", listing(asked.order))
	case meant && own.State == v1alpha1.StateFailed && !agentFailed && !s.Works.Forbidden:
		return found(Broken, "%s cannot write its work", owner).with(reason).fix("mend that in "+owner.String(), "")
	case s.Works.Forbidden:
		return found(Unchecked, "%s, but you may not read its works", selected.Text)
	case len(asked.works) == 0 && own.Bundle != "" && !meant:
		return found(Broken, "%s has written no bundle %s for it, and has another that is not ready, on which that may depend", owner, asked.bundle).
			with(reason).fix("mend that one first", fmt.Sprintf("spokectl why %s %s", s.Name, own.Bundle))
	case len(asked.works) == 0 && owner.IsRepo():
		return found(Broken, "%s, but has written no work for %s", selected.Text, s.Work).with(progress).
			fix("check the name, and dependsOn and targetCustomizations in its fleet.yaml; `spokectl render` shows what a cluster gets", "")
	case len(asked.works) == 0:
		return found(Broken, "%s, but has not written its work", selected.Text).with(progress).fix("wait a moment, or "+checkHub, "")
	case !meant:
		return found(Unchecked, "%s, but its status tells only of the bundle %s, so %s may lack the latest change", selected.Text, own.Bundle, asked.bundle).with(reason)
	case unnamed > 0 && own.Cluster == "":
		return found(Unchecked, "%s, but holds back %s that its status does not name, or has failed there, so this one may lack the latest change", selected.Text, count(int(unnamed), "cluster"))
	}
	return selected
}

func listing(order *Order) string {
	if order.Owner().IsRepo() {
		return "spokectl get repos"
	}
	return "spokectl get deliveries"
}

func names(works []*workv1.ManifestWork) string {
	var all []string
	for _, work := range works {
		all = append(all, work.Name)
	}
	if len(all) == 1 {
		return "the work " + all[0]
	}
	return "the works " + strings.Join(all, ", ")
}
