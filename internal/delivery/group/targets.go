package group

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Targets are those of a Delivery or a GitRepo, ready to be asked.
type Targets struct {
	targets []v1alpha1.Target
	matches []func(bundle.Cluster) bool
	invalid error
}

// NewTargets reads targets. None at all stand for the group Default.
func NewTargets(targets []v1alpha1.Target) Targets {
	if len(targets) == 0 {
		targets = []v1alpha1.Target{{ClusterGroup: Default}}
	}
	var t Targets
	for i, target := range targets {
		matches, err := bundle.Matcher(target)
		switch {
		case err != nil:
			t.invalid = fmt.Errorf("targets[%d].%w", i, err)
		case target == v1alpha1.Target{Name: target.Name}:
			t.invalid = fmt.Errorf("targets[%d] selects nothing: give it a clusterName, clusterSelector, clusterGroup or clusterGroupSelector", i)
		default:
			t.targets, t.matches = append(t.targets, target), append(t.matches, matches)
		}
	}
	return t
}

// Select reports whether some target selects the cluster.
func (t Targets) Select(cluster bundle.Cluster) bool {
	return slices.ContainsFunc(t.matches, func(matches func(bundle.Cluster) bool) bool { return matches(cluster) })
}

// Doubt says why a cluster that is not selected may have been meant to be, or is nil.
func (t Targets) Doubt(all All) error {
	if t.invalid != nil {
		return t.invalid
	}
	for _, target := range t.targets {
		if name := target.ClusterGroup; name != "" {
			if err := all.check(name); err != nil {
				return err
			}
		}
		if target.ClusterGroupSelector != nil && !all.anyLabelled(target.ClusterGroupSelector) {
			return fmt.Errorf("no group has the labels %s: label one, or change the target", metav1.FormatLabelSelector(target.ClusterGroupSelector))
		}
	}
	return nil
}

// Through returns the groups through which the cluster is selected. Once one
// is deleted, nothing else shows that the cluster was in it.
func (t Targets) Through(cluster bundle.Cluster) (groups []string) {
	member := cluster.Groups
	for i, target := range t.targets {
		if target.ClusterGroup == "" && target.ClusterGroupSelector == nil {
			continue
		}
		for name, groupLabels := range member {
			if cluster.Groups = map[string]map[string]string{name: groupLabels}; t.matches[i](cluster) {
				groups = append(groups, name)
			}
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// DoubtThrough is Doubt for a cluster that Through once gave these groups for.
func (t Targets) DoubtThrough(all All, groups []string) error {
	for _, name := range groups {
		if slices.ContainsFunc(t.targets, func(target v1alpha1.Target) bool {
			return target.ClusterGroup == name || target.ClusterGroupSelector != nil
		}) {
			if err := all.check(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (all All) check(name string) error {
	switch g, exists := all[name]; {
	case !exists:
		return fmt.Errorf("the group %q does not exist: create it, or change the target", name)
	case g.Err != nil:
		return fmt.Errorf("the group %q is invalid: %w", name, g.Err)
	}
	return nil
}

func (all All) anyLabelled(by *metav1.LabelSelector) bool {
	selector, _ := metav1.LabelSelectorAsSelector(by) // NewTargets kept only valid ones
	for _, g := range all {
		if selector.Matches(labels.Set(g.Labels)) {
			return true
		}
	}
	return false
}
