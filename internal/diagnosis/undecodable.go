package diagnosis

import (
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
)

// undecodable reports an object, of those by which a link is judged, that was
// read without some field. The link's own check would take that field for unset.
func (s *Snapshot) undecodable(link Link, works []*workv1.ManifestWork) *Finding {
	report := func(verdict Verdict, object, cause string) *Finding {
		return new(found(verdict, "%s holds a value that cannot be decoded", object).with(cause).
			fix("correct that field, and find out what wrote it; if the cluster is not to be trusted, deny it",
				"spokectl deny --clusters "+s.Name))
	}
	switch {
	case link == Join && s.Cluster.Value != nil:
		if cause := group.Undecodable(s.Cluster.Value); cause != "" {
			return report(Broken, "its ManagedCluster", cause)
		}
	case link == Heartbeat && s.Lease.Value != nil:
		if field := undecodable.Of(s.Lease.Value); field != nil {
			return report(Broken, "its Lease", field.Error())
		}
	case link == Tunnel && s.Info.Value != nil:
		if field := undecodable.Of(s.Info.Value); field != nil {
			return report(Warning, "its ManagedClusterInfo", field.Error())
		}
	case link == Apply:
		for _, work := range works {
			switch field := undecodable.Of(work); {
			case field == nil:
			case field.Reported():
				return report(Broken, "the work "+work.Name, field.Error())
			default: // an agent cannot write a work's spec
				return new(report(Broken, "the work "+work.Name, field.Error()).
					fix("correct that field; until then the agent leaves the work's objects as they are", ""))
			}
		}
	}
	return nil
}
