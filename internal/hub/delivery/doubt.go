package delivery

import (
	"errors"
	"maps"
	"slices"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/plan"
)

// errEarlierCluster is of a cluster that came back without its labels, as after a restore of the hub.
var errEarlierCluster = errors.New(
	"they were written for an earlier cluster of this name: label this one as that was, " +
		"or delete them with `spokectl delete work --force`")

func staysBecause(doubt error) string { return "its works stay, because " + doubt.Error() }

// doubt says why a cluster that is not selected may have been meant to be.
func (s *step) doubt(holdings map[string]plan.Holding) error {
	if s.deleting {
		return nil
	}
	err := s.targets.Validate(*s.order.groups)
	for _, name := range slices.Sorted(maps.Keys(holdings)) {
		if err == nil {
			err = s.targets.ValidateGroups(*s.order.groups, holdings[name].MatchedGroups())
		}
		if err == nil && holdings[name].Predates(string(s.cluster.UID)) {
			err = errEarlierCluster
		}
	}
	return err
}

// undoubted holds back each bundle that would change or go while a group is
// missing, if its own targets chose what the cluster has by that group. It also
// holds back each that would go from a cluster which may have lost its labels.
func (s *step) undoubted(wants []plan.Want, holdings map[string]plan.Holding) []plan.Want {
	for _, name := range slices.Sorted(maps.Keys(holdings)) {
		doubt := s.source.Picks(name).ValidateGroups(*s.order.groups, holdings[name].MatchedGroups())
		named := func(want plan.Want) bool { return want.Name == name }
		if doubt == nil && !slices.ContainsFunc(wants, named) && holdings[name].Predates(string(s.cluster.UID)) {
			doubt = errEarlierCluster
		}
		if doubt == nil {
			continue
		}
		held := plan.Want{Bundle: &bundle.Bundle{Name: name}, Err: staysBecause(doubt)}
		if i := slices.IndexFunc(wants, named); i >= 0 && holdings[name].Carries(wants[i].Input) {
			continue
		} else if i >= 0 {
			held.Bundle = wants[i].Bundle
		}
		wants = append(slices.DeleteFunc(slices.Clone(wants), named), held)
	}
	return wants
}

// through returns, for a bundle, the groups that the two above will ask for.
func (s *step) through() func(bundle string) []string {
	byOwner := s.targets.MatchedGroups(s.facts)
	return func(bundle string) []string {
		groups := slices.Concat(byOwner, s.source.Picks(bundle).MatchedGroups(s.facts))
		slices.Sort(groups)
		return slices.Compact(groups)
	}
}
