package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// selection decides as the hub does, and then says what each target misses.
func (s *Snapshot) selection(order *Order) Finding {
	owner := order.Owner()
	if s.Cluster.Forbidden {
		return found(Unchecked, "%s may select it (you may not read its labels)", owner)
	}
	groups := group.NewAll(s.Groups.Value)
	facts, targets := groups.Facts(s.Cluster.Value), group.NewTargets(order.Spec.Targets)
	if targets.Select(facts) {
		return found(OK, "%s selects it", owner)
	}
	all := order.Spec.Targets
	if len(all) == 0 {
		all = []v1alpha1.Target{{ClusterGroup: group.Default}}
	}
	if s.Groups.Forbidden && slices.ContainsFunc(all, func(t v1alpha1.Target) bool { return t.ClusterGroup != "" || t.ClusterGroupSelector != nil }) {
		return found(Unchecked, "%s may select it (you may not read groups)", owner)
	}

	var details, relabel []string
	for i, target := range all {
		m := s.compare(target, facts)
		for _, miss := range m.misses {
			details = append(details, fmt.Sprintf("target %s %s", cmp.Or(target.Name, fmt.Sprint(i+1)), miss))
		}
		if relabel == nil && s.selectedWith(m.labels, targets, groups) {
			relabel = m.labels
		}
	}
	unselected := found(Broken, "no target of %s selects it", owner).with(details...)
	if doubt := targets.Doubt(groups); doubt != nil && !s.Groups.Forbidden {
		unselected = unselected.with(doubt.Error())
	}
	if relabel == nil {
		return unselected.fix("change the targets, or the cluster's labels", "")
	}
	return unselected.fix("change the targets; or label the cluster, which DELETES from it the objects of any delivery or repo that then no longer selects it", "spokectl label cluster "+s.Name+" "+strings.Join(relabel, " "))
}

// mismatch is how a cluster falls short of a target.
type mismatch struct {
	misses []string
	// labels are the changes, as `spokectl label` takes them, that would meet its selectors.
	labels []string
}

func (s *Snapshot) compare(target v1alpha1.Target, facts bundle.Cluster) (m mismatch) {
	if target.ClusterName != "" && target.ClusterName != s.Name {
		m.misses = append(m.misses, "is for the cluster "+target.ClusterName)
	}
	m.require("needs", target.ClusterSelector, facts.Labels)

	_, member := facts.Groups[target.ClusterGroup]
	if i := slices.IndexFunc(s.Groups.Value, func(set *clusterv1beta2.ManagedClusterSet) bool { return set.Name == target.ClusterGroup }); i >= 0 && !member {
		by := s.Groups.Value[i].Spec.ClusterSelector
		if by.SelectorType != clusterv1beta2.LabelSelector {
			by.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{clusterv1beta2.ClusterSetLabel: target.ClusterGroup}}
		}
		m.require("is for the group "+target.ClusterGroup+", which needs", by.LabelSelector, facts.Labels)
	}
	if by := target.ClusterGroupSelector; by != nil {
		if labelled := group.NewTargets([]v1alpha1.Target{{ClusterGroup: target.ClusterGroup, ClusterGroupSelector: by}}); !labelled.Select(facts) {
			m.misses = append(m.misses, fmt.Sprintf("needs a group labelled %s, and the cluster is in: %s",
				metav1.FormatLabelSelector(by), cmp.Or(strings.Join(slices.Sorted(maps.Keys(facts.Groups)), ", "), "none")))
		}
	}
	return m
}

func (m *mismatch) require(needs string, by *metav1.LabelSelector, has labels.Set) {
	selector, err := metav1.LabelSelectorAsSelector(by)
	if err != nil {
		return // Doubt names it
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Matches(has) {
			continue
		}
		actual := "no such label"
		if value, ok := has[r.Key()]; ok {
			actual = r.Key() + "=" + value
		}
		m.misses = append(m.misses, fmt.Sprintf("%s %s, and the cluster has %s", needs, r.String(), actual))
		switch r.Operator() {
		case selection.Equals, selection.In:
			m.labels = append(m.labels, r.Key()+"="+r.Values().List()[0])
		case selection.Exists:
			m.labels = append(m.labels, r.Key()+"=true")
		default:
			m.labels = append(m.labels, r.Key()+"-")
		}
	}
}

// selectedWith tries label changes, so that no command is offered that would not help.
func (s *Snapshot) selectedWith(changes []string, targets group.Targets, groups group.All) bool {
	cluster := *s.Cluster.Value
	cluster.Labels = labels.Merge(cluster.Labels, nil)
	for _, change := range changes {
		if key, value, set := strings.Cut(change, "="); set {
			cluster.Labels[key] = value
		} else {
			delete(cluster.Labels, strings.TrimSuffix(key, "-"))
		}
	}
	return targets.Select(groups.Facts(&cluster))
}
