package e2e

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// stormBackup is a backup of a control plane, with what users had asked for at that time.
type stormBackup struct {
	plane *plane
	etcd  sandbox.Backup
	wants stormRequests
	// leaving has, by cluster, the objects whose removal may have been under way.
	leaving map[string][]string
	// grown has, by cluster, a work that gained objects just after the backup.
	grown map[string]string
}

// backUp takes a backup in the middle of some changes. It then has further
// changes reach every cluster, so that the restore is sure to undo something.
func (s *storm) backUp(p *plane) {
	s.edit()
	s.tell("back up %s", p.Name)
	etcd, err := p.Backup()
	require.NoError(s.t, err)
	s.backup = stormBackup{
		plane: p, etcd: etcd, wants: s.wants.clone(), leaving: map[string][]string{}, grown: map[string]string{},
	}
	for _, c := range s.clusters {
		s.backup.leaving[c.name] = c.witness.leaving()
		s.backup.grown[c.name] = oneOf(s.random, s.wants.plainWorks(c)...)
		s.wants.add(c, s.backup.grown[c.name])
	}
	s.edit()
	s.converge()
}

// restore returns a control plane to its backup, under all the running processes.
// The hub is also the cluster "home", so that cluster is restored with it.
func (s *storm) restore() {
	b := s.backup
	restored := s.clusters[slices.IndexFunc(s.clusters, func(c *stormCluster) bool { return c.spoke == b.plane })]
	// The witness must see what the restore brought back before the agent can change it.
	s.proxies[restored.name+" to itself"].Cut()
	restored.witness.lookAway(func() { require.NoError(s.t, b.plane.Restore(s.t.Context(), b.etcd)) })
	// An object that the agent has deleted once, for a good reason, may be back to be deleted again.
	restored.witness.excuse(restored.witness.leaving())
	restored.restored = true
	if b.plane != s.hub {
		return
	}

	s.wants.stormRequests = b.wants
	for _, c := range s.clusters {
		c.witness.rewind(s.wants.of(c), b.leaving[c.name])
		c.restored = true
		// This edit must not delete what the work has lost, however soon it comes.
		s.wants.add(c, b.grown[c.name])
	}
}

// prune removes what restores have left over, as an operator would.
func (s *storm) prune(c *stormCluster) {
	s.tell("%s: prune", c.name)
	c.witness.locked(func() {
		for name := range c.witness.spared {
			if c.witness.seen[name] != "" {
				s.spared++
			}
		}
		clear(c.witness.spared)
	})
	c.spoke.mustSpokectl(s.t, "prune", "--yes", "--timeout", stormPatience.String())
	c.restored = false
}

// checkLeftOver requires a work to name the objects that are left over from it, and to report none otherwise.
func checkLeftOver(c *assert.CollectT, work *workv1.ManifestWork, leftOver []string) {
	condition := meta.FindStatusCondition(work.Status.Conditions, v1alpha1.ConditionLeftOver)
	if len(leftOver) == 0 {
		require.Nil(c, condition, work.Name)
		return
	}
	require.True(c, meta.IsStatusConditionTrue(work.Status.Conditions, v1alpha1.ConditionLeftOver),
		"%s does not report %s", work.Name, leftOver)
	// A message names ten objects at most.
	for _, name := range slices.Sorted(slices.Values(leftOver))[:min(len(leftOver), 10)] {
		require.Contains(c, condition.Message, name, work.Name)
	}
}

// clone copies all but the objects' data, which is replaced and never changed.
func (r stormRequests) clone() stormRequests {
	clone := stormRequests{
		order: maps.Clone(r.order), members: maps.Clone(r.members), dropped: maps.Clone(r.dropped),
		works: map[string]map[string]stormObjects{},
	}
	for cluster, works := range r.works {
		clone.works[cluster] = map[string]stormObjects{}
		for name, objects := range works {
			clone.works[cluster][name] = maps.Clone(objects)
		}
	}
	return clone
}
