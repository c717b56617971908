package diagnosis

import (
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
)

// undecodable returns the finding that replaces a check's own, if one of the check's objects was read without a
// field that could not be decoded. The check itself would take that field for unset.
func (s *Snapshot) undecodable(check Check, works []*workv1.ManifestWork) *Finding {
	report := func(result Result, object, cause string) *Finding {
		return new(found(result, "%s holds a value that cannot be decoded", object).with(cause).
			fix("correct that field, and find out what wrote it; if the cluster is not to be trusted, deny it",
				"spokectl deny --clusters "+s.Name))
	}
	switch {
	case check == Join:
		if verdict := s.Verdict(); verdict.Reason == clusterstate.Undecodable {
			return report(Broken, "its ManagedCluster", verdict.Cause)
		}
	case check == Heartbeat && s.Lease.Value != nil:
		if field := undecodable.Of(s.Lease.Value); field != nil {
			return report(Broken, "its Lease", field.Error())
		}
	case check == Tunnel && s.Info.Value != nil:
		if field := undecodable.Of(s.Info.Value); field != nil {
			return report(Warning, "its ManagedClusterInfo", field.Error())
		}
	case check == Apply:
		for _, work := range works {
			switch field := undecodable.Of(work); {
			case field == nil:
			case field.Reported():
				return report(Broken, "the work "+work.Name, field.Error())
			default: // An agent cannot write a work's spec, so denying the cluster would not help.
				return new(report(Broken, "the work "+work.Name, field.Error()).
					fix("correct that field; until then the agent leaves the work's objects as they are", ""))
			}
		}
	}
	return nil
}
