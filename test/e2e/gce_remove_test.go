package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	gcev1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

// gceWork creates a work that no agent takes up.
func gceWork(t *testing.T, cluster, name, labels string) {
	t.Helper()
	hub.kubectl(t, fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {namespace: %[1]s, name: %[2]s, labels: {%[3]s}},
 spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: a}}]}}}`, cluster, name, labels),
		"apply", "--server-side", "-f", "-")
}

// renamed checks that an instance is followed by its ID, and that a stranger with its old name is left alone.
func (g gceRig) renamed(t *testing.T) {
	m := gcePlane(t, "gce-renamed")
	m.await("Joining")
	ours := g.instance(t, m.name)
	theirs := ours
	ours.Name, ours.Status = "gce-renamed-anew", "TERMINATED"
	theirs.ID, theirs.Labels = "2", nil
	g.Put(gceProject, gceZone, ours.Name, &ours)
	g.Put(gceProject, gceZone, theirs.Name, &theirs)
	m.poke()
	m.await("NotRunning")
	m.delete().awaitGone()
	assert.Empty(t, g.Instances("gce-renamed-anew"))
	assert.Equal(t, "2", g.instance(t, m.name).ID)
}

// worksHold has a cluster that was admitted and has works, but whose claims never arrived.
func (g gceRig) worksHold(t *testing.T) {
	m, clusters := gcePlane(t, "gce-unclaimed"), kube.ManagedClusters.On(hub.client)
	m.await("Joining")
	_, err := clusters.Create(t.Context(), &clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Name: m.name, Labels: map[string]string{gcev1.LabelMachine: string(m.uid)}},
	})
	require.NoError(t, err)
	gceWork(t, m.name, "precious", "")
	m.delete().await("HasWorkloads", "precious")
	g.instance(t, m.name)

	// Once the instance is lost, the works are all that is left of the workloads.
	g.Put(gceProject, gceZone, m.name, nil)
	m.poke()
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, m.await("HasWorkloads").Status.Instance.InternalIP) })
	cluster, err := clusters.Get(t.Context(), m.name)
	require.NoError(t, err)
	assert.Nil(t, cluster.DeletionTimestamp)

	require.NoError(t, m.patch(`{"metadata": {"annotations": {"`+gcev1.AnnotationDestroyWorkloads+`": "true"}}}`))
	m.awaitGone()
	gceAwaitAbsent(t, clusters, m.name)
}

// gceForgottenToken deletes a node that has a token of an attempt which its status does not know.
func gceForgottenToken(t *testing.T) {
	const cluster = "gce-forgotten"
	m := gceCreate(t, gceDeclared("gce-forgotten-1", cluster, gcev1.Node))
	m.await("Waiting")
	gceWork(t, cluster, "gce-join-ours", gcev1.LabelMachine+": "+string(m.uid))
	gceWork(t, cluster, "gce-remove-ours", gcev1.LabelMachine+": "+string(m.uid))
	gceWork(t, cluster, "gce-join-theirs", gcev1.LabelMachine+": another")
	m.delete().awaitGone()
	assert.Equal(t, "gce-join-theirs gce-remove-ours",
		hub.kubectl(t, "", "get", "manifestworks", "-n", cluster, "-o", "jsonpath={.items[*].metadata.name}"))
}
