package e2e

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
	"github.com/spokelet/spokelet/pkg/work/inventory"
)

func (s *storm) assertNoMistake() {
	for _, c := range s.clusters {
		c.witness.locked(func() { require.Empty(s.t, c.witness.mistakes, "deleted by mistake on %s", c.name) })
	}
}

func (s *storm) assertAlive() {
	for name, daemons := range s.processes() {
		for _, daemon := range daemons {
			select {
			case <-daemon.Done():
				require.Fail(s.t, "a process has ended by itself", name)
			default:
			}
		}
	}
}

// converge waits until the fleet is whole, and exactly as it is wanted. After a
// restore that takes a prune, so it first checks what was left over.
func (s *storm) converge() {
	if slices.ContainsFunc(s.clusters, func(c *stormCluster) bool { return c.restored }) {
		s.check()
		for _, c := range s.clusters {
			if c.restored {
				s.prune(c)
			}
		}
	}
	s.check()
}

func (s *storm) check() {
	s.tell("check")
	s.assertAlive()
	s.await(func(c *assert.CollectT) {
		s.checkOrder(c)
		for _, cluster := range s.clusters {
			s.checkWorks(c, cluster, s.checkObjects(c, cluster))
			s.checkStanding(c, cluster)
		}
		for name, daemons := range s.processes() {
			for _, daemon := range daemons {
				code, body, err := daemon.Get(s.t.Context(), "/readyz")
				require.NoError(c, err, name)
				require.Equal(c, http.StatusOK, code, "%s: %s", name, body)
			}
		}
		require.InDelta(c, 1, s.sum(c, "spokelet_leader")["the hub's replicas"], 0, "leaders")
	})
	s.tell("converged")
	s.t.Logf("converged after %d changes, at %s", s.wants.changes, time.Now().Format(time.TimeOnly))
	s.assertNoMistake()
	conditions := s.steady.cluster(s.t).Status.Conditions
	require.True(s.t, meta.IsStatusConditionTrue(conditions, availability),
		"a cluster that kept beating was given up: %+v", conditions)
	for _, c := range s.clusters {
		c.witness.locked(func() { clear(c.witness.excused) })
	}
}

func (s *storm) checkOrder(c *assert.CollectT) {
	order, err := kube.Deliveries.On(s.hub.client).Get(s.t.Context(), stormName)
	if len(s.wants.order) == 0 {
		require.True(c, apierrors.IsNotFound(err), "the order remains: %v", err)
		return
	}
	require.NoError(c, err)
	var members int32
	for _, in := range s.wants.members {
		if in {
			members++
		}
	}
	require.Equal(c, order.Generation, order.Status.ObservedGeneration, "the order's generation")
	require.Equal(c, v1alpha1.ClusterCounts{Total: members, Ready: members}, order.Status.Clusters, "%+v", order.Status)
}

// checkObjects returns the UIDs of the cluster's objects.
func (s *storm) checkObjects(c *assert.CollectT, cluster *stormCluster) map[string]types.UID {
	live, err := cluster.witness.objects.List(s.t.Context(), stormSelector)
	require.NoError(c, err)
	// Some data is too long to print.
	brief := func(data map[string]string) string {
		return fmt.Sprintf("%s %s %.4x", data["always"], slices.Sorted(maps.Keys(data)), sha256.Sum256(fmt.Append(nil, data)))
	}
	want, got, uids := map[string]string{}, map[string]string{}, map[string]types.UID{}
	wanted := s.wants.of(cluster)
	for name, data := range wanted {
		want[name] = brief(data)
	}
	for _, object := range live {
		if cluster.restored {
			// An object that another work declares again also keeps its left-over fields until the prune.
			maps.DeleteFunc(object.Data, func(key, _ string) bool { return wanted[object.Name][key] == "" })
		}
		// checkWorks requires an object that is left over to be in an abandoned inventory.
		if uids[object.Name] = object.UID; want[object.Name] != "" || !cluster.restored {
			got[object.Name] = brief(object.Data)
		}
	}
	require.Equal(c, want, got, "the objects of %s", cluster.name)
	cluster.witness.locked(func() { require.Equal(c, uids, cluster.witness.seen, "the witness is behind") })
	return uids
}

// checkWorks requires each work to be applied, with one inventory, and each object to be in one of those.
// After a restore, an object that is not wanted must be in an abandoned inventory instead.
func (s *storm) checkWorks(c *assert.CollectT, cluster *stormCluster, uids map[string]types.UID) {
	works, err := kube.ManifestWorks.On(s.hub.client).In(cluster.name).List(s.t.Context(), kube.Selector{})
	require.NoError(c, err)
	var names, plain, inventoried []string
	for _, work := range works {
		require.Nil(c, work.DeletionTimestamp, "work %s of %s is stuck: %+v", work.Name, cluster.name, work.Status.Conditions)
		applied := conditionOf(c, work, -1, "Applied")
		require.Equal(c, metav1.ConditionTrue, applied.Status, "%s: %s", work.Name, applied.Message)
		require.Equal(c, work.Generation, applied.ObservedGeneration, work.Name)
		if names = append(names, work.Name); work.Labels[v1alpha1.LabelDelivery] == "" {
			plain = append(plain, work.Name)
		}
	}
	require.Equal(c, slices.Sorted(maps.Keys(s.wants.works[cluster.name])), plain)

	inventories, err := kube.AppliedManifestWorks.On(cluster.spoke.client).List(s.t.Context(), kube.Selector{})
	require.NoError(c, err)
	listed, abandoned := map[string]types.UID{}, map[string]types.UID{}
	held, leftOver := map[string][]string{}, map[string][]string{} // by work
	for _, stored := range inventories {
		work := stored.Spec.ManifestWorkName
		require.Nil(c, stored.DeletionTimestamp, "the inventory of %s is stuck", work)
		if cluster.restored && stored.Status.EvictionStartTime != nil {
			for _, entry := range stored.Status.AppliedResources {
				leftOver[work] = append(leftOver[work], entry.Name)
				if uids[entry.Name] == types.UID(entry.UID) {
					abandoned[entry.Name] = uids[entry.Name]
				}
			}
			continue
		}
		inventoried = append(inventoried, work)
		require.Empty(c, inventory.RecordOf(stored).Adopted, "%s would never delete these: %s %+v",
			work, stored.Annotations[v1alpha1.AnnotationRecord], stored.Status.AppliedResources)
		require.Nil(c, stored.Status.EvictionStartTime, "%s counts as abandoned", work)
		for _, entry := range stored.Status.AppliedResources {
			require.NotContains(c, listed, entry.Name, "listed twice")
			listed[entry.Name], held[work] = types.UID(entry.UID), append(held[work], entry.Name)
		}
	}
	require.ElementsMatch(c, names, inventoried, "the works and inventories of %s", cluster.name)
	wanted := s.wants.of(cluster)
	require.ElementsMatch(c, slices.Collect(maps.Keys(wanted)), slices.Collect(maps.Keys(listed)),
		"what the works of %s hold", cluster.name)
	maps.Copy(abandoned, listed)
	require.Equal(c, uids, abandoned, "the inventories of %s", cluster.name)
	for _, work := range works {
		declaredAgain := func(name string) bool { return slices.Contains(held[work.Name], name) }
		checkLeftOver(c, work, slices.DeleteFunc(leftOver[work.Name], declaredAgain))
	}
}

func (s *storm) checkStanding(c *assert.CollectT, cluster *stormCluster) {
	stored := cluster.cluster(c)
	require.True(c, meta.IsStatusConditionTrue(stored.Status.Conditions, availability), "%s: %+v", cluster.name,
		stored.Status.Conditions)
	require.Empty(c, stored.Spec.Taints)
	require.Equal(c, cluster.uid, stored.UID)
	require.Equal(c, cluster.user, cluster.certificate(c).user)
	identity, err := kube.ClusterIdentities.On(s.hub.client).Get(s.t.Context(), cluster.name)
	require.NoError(c, err)
	require.Equal(c, cluster.user, identity.Spec.User)
	require.Empty(c, identity.Spec.Retired)

	lease, err := kube.Leases.On(s.hub.client).In(cluster.name).Get(s.t.Context(), ocm.LeaseName)
	require.NoError(c, err)
	require.NotNil(c, lease.Spec.RenewTime)
	require.WithinDuration(c, time.Now().Add(cluster.skew), lease.Spec.RenewTime.Time, time.Minute, "the heartbeat of %s",
		cluster.name)
	require.NoError(c, s.hub.client.GetPath(s.t.Context(), cluster.path(proxyapi.Info), nil), "the tunnel of %s",
		cluster.name)
}

// renewals counts the certificates that agents got by their earlier ones.
func (s *storm) renewals() (count int) {
	for _, c := range s.clusters {
		for _, csr := range c.csrs(s.t) {
			if csr.Spec.Username == c.user && len(csr.Status.Certificate) > 0 {
				count++
			}
		}
	}
	return count
}
