package object

import (
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Orphans reports whether a work's deleteOption leaves an object on the
// cluster. A policy that is not understood orphans everything.
func Orphans(option *workv1.DeleteOption, id workv1.ResourceIdentifier) bool {
	if option == nil {
		return false
	}
	switch option.PropagationPolicy {
	case "", workv1.DeletePropagationPolicyTypeForeground:
		return false
	case workv1.DeletePropagationPolicyTypeSelectivelyOrphan:
		names := func(rule workv1.OrphaningRule) bool {
			// A cluster-scoped object is the same whatever namespace a rule gives it.
			return rule.Group == id.Group && rule.Resource == id.Resource && rule.Name == id.Name &&
				(rule.Namespace == id.Namespace || id.Namespace == "")
		}
		return option.SelectivelyOrphan != nil && slices.ContainsFunc(option.SelectivelyOrphan.OrphaningRules, names)
	}
	return true
}
