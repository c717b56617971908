package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// works returns the names of the cluster's works on the hub.
func (m *member) works(t require.TestingT) (names []string) {
	works, err := kube.ManifestWorks.On(m.hub.client).In(m.name).List(m.t.Context(), kube.Selector{})
	require.NoError(t, err)
	for _, work := range works {
		names = append(names, work.Name)
	}
	return names
}

func TestDetach(t *testing.T) {
	t.Parallel()
	m := joinedMember(t)
	m.deliver("one")
	uid, old := m.appUID(), m.certificate(t)
	assert.Contains(t, hub.mustSpokectl(t, "detach", m.name, "--dry-run"), "work "+m.name+"-app: its 1 objects stay")
	hub.mustFail(t, []string{"detach", m.name}, "--yes")
	hub.mustFail(t, []string{"detach", "never-was", "--yes"}, "has no cluster")
	require.Nil(t, m.cluster(t).DeletionTimestamp)

	// What a purge that was interrupted long ago leaves behind.
	m.patch(
		fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AnnotationPurge,
			time.Now().Add(-time.Hour).Format(time.RFC3339)),
	)
	hub.kubectl(t, "", "delete", "managedcluster", m.name)
	assert.Empty(t, m.works(t))
	m.awaitRetired(old)
	assert.Equal(t, uid, m.appUID())
	assert.NotContains(t, spoke.kubectl(t, "", "get", "configmap", m.name+"-app", "-o", "yaml"), v1alpha1.LabelDelivered,
		"it was released in good order")
	assert.Contains(t, hub.mustSpokectl(t, "detach", m.name, "--yes"), "is no longer on the hub")

	t.Log("it joins again, and is purged")
	_, token := hub.newToken(t, "--auto-accept", "--max-uses", "2")
	m.with(token).await(availability, isAvailable)
	m.deliver("two")
	m.send("new", "created", "--wait")
	printed := hub.mustSpokectl(t, "detach", m.name, "--purge", "--yes")
	assert.Contains(t, printed, "will be DELETED")
	assert.NotContains(t, printed, "No agent finished")
	assert.Empty(t, m.received(t, "new"))
	assert.Equal(t, "two", m.received(t, "app"), "it was adopted")
	assert.Empty(t, m.works(t))
}

// The hub still takes each of these clusters for available.
func TestDetachWithoutAnAgent(t *testing.T) {
	t.Parallel()
	m := joinedMember(t)
	m.deliver("one")
	m.agent.Kill()

	// A stock agent's work, as it is when the agent has gone before it could apply Orphan.
	stock := standIn(t, hub, "detach-stock")
	stock.patch(`{"spec": {"leaseDurationSeconds": 60}}`)
	stock.send("app", "one")
	hub.kubectl(t, "", "patch", "manifestwork", stock.name+"-app", "-n", stock.name, "--type=merge", "-p",
		`{"metadata": {"finalizers": ["`+workv1.ManifestWorkFinalizer+`"]}}`)
	hub.kubectl(
		t,
		"",
		"patch",
		"manifestwork",
		stock.name+"-app",
		"-n",
		stock.name,
		"--type=merge",
		"--subresource=status",
		"-p",
		`{"status": {"conditions": [
		{"type": "Applied", "status": "True", "reason": "AppliedManifestWorkComplete", "message": "", "observedGeneration": 1, "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`,
	)
	hub.mustFail(t, []string{"detach", stock.name, "--yes", "--timeout", "1s"}, "timed out", "run this again")

	printed := hub.mustSpokectl(t, "detach", m.name, "--purge", "--yes")
	assert.Contains(t, printed, "No agent finished these works, so their objects stay on the cluster: "+m.name+"-app")
	assert.Empty(t, m.works(t))
	require.NoError(t, m.agent.Restart())
	awaitCause(t, m.agent, "the hub does not admit")
	assert.Equal(t, "one", m.received(t, "app"))

	printed = hub.mustSpokectl(t, "detach", stock.name, "--yes")
	assert.Contains(t, printed, "work "+stock.name+"-app is left on the hub")
	assert.Contains(t, printed, "accept it with --replace")
	_, token := hub.newToken(t, "--cluster-name", stock.name, "--auto-accept")
	heir := newMember(t, stock.name).with(token)
	heir.assertWaits()
	hub.mustFail(t, []string{"accept", "--clusters", stock.name}, "left 1 works on the hub", "--force")
	request := heir.awaitRequest()
	assert.Contains(t, hub.mustSpokectl(t, "detach", stock.name, "--yes", "--force"), "waits to join, and stays")
	assert.Empty(t, stock.works(t))
	heir.await(availability, isAvailable)
	assert.Equal(t, "Approved/"+v1alpha1.ReasonInvited, verdictOf(t, request), "it joins with its first request")
}

// The hub has not yet deleted the cluster that left when its agent asks again.
func TestInvitedWhileTheLastClusterIsStillThere(t *testing.T) {
	t.Parallel()
	first := newMember(t, nameOf(t)).ask("registration")
	first.accept()
	first.agent.Kill()
	// A cluster that is not accepted is not deleted for leaving, which holds that moment.
	hub.mustSpokectl(t, "deny", "--clusters", first.name)
	first.await(clusterv1.ManagedClusterConditionHubAccepted, "False/HubClusterAdminDenied")
	first.patch(
		`{"status": {"conditions": [{"type": "ManagedClusterJoined", "status": "False", "reason": "`+v1alpha1.ReasonClusterLeft+`",
		"message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`,
		"status",
	)

	_, token := hub.newToken(t, "--cluster-name", first.name, "--auto-accept")
	m := newMember(t, first.name).with(token)
	m.assertWaits()
	hub.kubectl(t, "", "delete", "managedcluster", m.name, "--wait=false")
	m.await(availability, isAvailable)
}
