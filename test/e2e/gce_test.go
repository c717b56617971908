package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	gcev1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
	"github.com/spokelet/spokelet/test/fakegce"
	"github.com/spokelet/spokelet/test/harness"
)

// TestGCE shares one controller, because each would act on all of the hub's machines.
func TestGCE(t *testing.T) {
	t.Parallel()
	g := startGCE(t, hub)
	t.Run("RestartMidway", g.restartMidway) // alone, because it kills the controller
	for name, test := range map[string]func(*testing.T){
		"WholeLife": g.wholeLife, "Options": g.options, "Refusals": g.refusals, "StockOut": g.stockOut, "Foreign": g.foreign,
		"DeletedMidway": g.deletedMidway, "OneHolder": g.oneHolder, "Lost": g.lost, "StaleAttempt": g.staleAttempt,
		"Renamed": g.renamed, "WorksHold": g.worksHold, "ForgottenToken": gceForgottenToken, "Preload": gcePreload,
		"Rights": gceRights, "BadSpecs": gceBadSpecs, "Pods": gcePods, "Restored": g.restored, "RestoredAndDeleted": g.restoredAndDeleted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func TestGCEClientIsInOnePackage(t *testing.T) {
	t.Parallel()
	const module = "github.com/spokelet/spokelet/"
	listed, err := harness.Run(t.Context(), "", "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
	require.NoError(t, err)
	var linking []string
	for line := range strings.Lines(listed.Stdout) {
		if name, deps, _ := strings.Cut(line, " "); strings.Contains(deps, "cloud.google.com/") ||
			strings.Contains(deps, "google.golang.org/api/") {
			linking = append(linking, strings.TrimPrefix(name, module))
		}
	}
	assert.ElementsMatch(t, []string{"cmd/spokelet-gce", "internal/machine/cloud/google"}, linking)
}

// restartMidway loses the reply to an insert whose instance does not show yet, and kills the controller twice.
func (g gceRig) restartMidway(t *testing.T) {
	const name = "gce-restart"
	release := g.Hold(name)
	g.Fail("insert", name, fakegce.Fault{LoseReply: true})
	m := gcePlane(t, name)
	stored := m.await("Error", "EOF")
	assert.Contains(t, stored.Finalizers, gcev1.Finalizer)
	g.daemon.Kill()
	g.Fail("insert", name, fakegce.Fault{})
	require.NoError(t, g.daemon.Restart())
	assert.NotEmpty(t, m.await("Creating").Status.Instance.Operation)
	require.NoError(t, g.daemon.Restart())
	release()
	assert.Nil(t, m.await("Joining").Status.Failure)

	inserts := g.Inserts(name)
	require.GreaterOrEqual(t, len(inserts), 2)
	for _, insert := range inserts {
		assert.Equal(t, stored.Status.Instance.RequestID, insert.RequestID)
	}
	instance := g.instance(t, name)
	assert.True(t, gceReview(t, hub, gceInvitation(t, instance)).Authenticated, "the token of the first request")
	record := m.invitation()
	assert.Equal(t, name, record.ClusterName)
	assert.Equal(t, 1, record.Uses)

	// As after a restore of the hub from before the insert.
	require.NoError(t, m.patch(`{"status": {"instance": null, "conditions": null}}`, "status"))
	eventually(t, func(c *assert.CollectT) {
		found := m.await("Joining").Status.Instance
		assert.Equal(c, instance.ID, found.ID)
		assert.Equal(c, stored.Status.Instance.NodeName, found.NodeName)
	})
	assert.Len(t, g.Inserts(name), len(inserts))
}

// sent returns the last insert of a name, less what differs from run to run.
func (g gceRig) sent(t *testing.T, name string) string {
	inserts := g.Inserts(name)
	var body map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(inserts[len(inserts)-1].Body), &body))
	delete(body, "metadata")
	delete(body, "labels")
	rest, err := json.Marshal(body)
	require.NoError(t, err)
	// A disk that has the instance's name may be someone else's.
	return strings.ReplaceAll(string(rest), name+"-"+inserts[len(inserts)-1].RequestID[:8], "UNIQUE")
}

func (g gceRig) options(t *testing.T) {
	plain := gcePlane(t, "gce-plain")
	declared := gceDeclared("gce-options", "gce-options", gcev1.ControlPlane)
	spec := &declared.Spec
	spec.Network, spec.Subnetwork, spec.Tags, spec.DiskSizeGB = "vpc", "nodes", []gcev1.Name{"kube"}, 50
	spec.PublicAddress, spec.Unshielded, spec.ServiceAccount, spec.DiskType = true, true, "nodes@shop.invalid", "pd-ssd"
	options := gceCreate(t, declared)

	assert.Empty(t, plain.await("Joining").Status.Instance.ExternalIP)
	assert.Equal(t, string(plain.uid), g.instance(t, plain.name).Labels["spokelet-machine"])
	assert.JSONEq(
		t,
		`{"name": "gce-plain", "machineType": "zones/europe-west1-b/machineTypes/e2-medium", "networkInterfaces": [{}],
		"disks": [{"boot": true, "autoDelete": true, "initializeParams": {"diskName": "UNIQUE", "diskSizeGb": "30", "sourceImage": "`+gceImage+`"}}],
		"shieldedInstanceConfig": {"enableSecureBoot": true, "enableVtpm": true, "enableIntegrityMonitoring": true}}`,
		g.sent(t, plain.name),
	)

	options.await("Joining")
	assert.JSONEq(
		t,
		`{"name": "gce-options", "machineType": "zones/europe-west1-b/machineTypes/e2-medium", "tags": {"items": ["kube"]},
		"networkInterfaces": [{"network": "global/networks/vpc", "subnetwork": "regions/europe-west1/subnetworks/nodes",
			"accessConfigs": [{"name": "External NAT", "type": "ONE_TO_ONE_NAT"}]}],
		"disks": [{"boot": true, "autoDelete": true, "initializeParams": {"diskName": "UNIQUE", "diskSizeGb": "50",
			"diskType": "zones/europe-west1-b/diskTypes/pd-ssd", "sourceImage": "`+gceImage+`"}}],
		"serviceAccounts": [{"email": "nodes@shop.invalid", "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}]}`,
		g.sent(t, options.name),
	)
	nic := g.instance(t, options.name).NetworkInterfaces[0]
	assert.Subset(t, strings.Fields(hub.kubectl(t, "", "get", "gcemachine", options.name)),
		[]string{"Joining", nic.NetworkIP, nic.AccessConfigs[0].NatIP})

	require.ErrorContains(t, plain.patch(`{"spec": {"machineType": "e2-small"}}`), "would destroy the cluster's only etcd")
	require.NoError(t, plain.patch(`{"status": {"instance": {"tokenExpires": "2020-01-01T00:00:00Z"}}}`, "status"))
	plain.await("JoinExpired", "serial console")
}

func (g gceRig) refusals(t *testing.T) {
	const name = "gce-refusals"
	g.Fail("insert", name,
		fakegce.Fault{Code: http.StatusTooManyRequests, Reason: "rateLimitExceeded", Message: "Rate Limit Exceeded"})
	m := gcePlane(t, name)
	first := m.await("GoogleError", "Rate Limit Exceeded (429 rateLimitExceeded)").Status
	assert.Nil(t, first.Instance)
	g.Fail("insert", name,
		fakegce.Fault{Code: http.StatusConflict, Reason: "alreadyExists", Message: "The resource already exists"})
	second := m.await("GoogleError", "The resource already exists (409 alreadyExists)").Status
	assert.Greater(t, second.Failure.Count, first.Failure.Count)
	assert.True(t, first.Failure.RetryAt.Before(&second.Failure.RetryAt))
	g.Fail("insert", name, fakegce.Fault{})
	m.await("Joining")

	g.Fail(
		"delete",
		name,
		fakegce.Fault{
			Code: http.StatusServiceUnavailable, Reason: "INTERNAL_ERROR", Message: "Please try again.", Late: true,
		},
	)
	m.delete().await("GoogleError", "Please try again.")
	g.instance(t, name)
	g.Fail("delete", name, fakegce.Fault{LoseReply: true})
	m.await("Error", "EOF")
	g.Fail("delete", name, fakegce.Fault{})
	m.awaitGone()
	assert.Empty(t, g.Instances(name))
}

func (g gceRig) stockOut(t *testing.T) {
	const name = "gce-stock-out"
	empty := fakegce.Fault{
		Late: true, Code: http.StatusServiceUnavailable, Reason: "ZONE_RESOURCE_POOL_EXHAUSTED",
		Message: "The zone does not have enough resources.",
	}
	g.Fail("insert", name, empty)
	m := gcePlane(t, name)
	m.await("GoogleError", "The zone does not have enough resources. (503 ZONE_RESOURCE_POOL_EXHAUSTED)")
	g.Fail("insert", name,
		fakegce.Fault{Code: http.StatusForbidden, Reason: "quotaExceeded", Message: "Quota 'CPUS' exceeded."})
	m.await("GoogleError", "Quota 'CPUS' exceeded.")
	// A control plane without an instance can be corrected.
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, m.patch(`{"spec": {"zone": "europe-west1-c"}}`)) })
	g.Fail("insert", name, fakegce.Fault{})
	assert.Equal(t, "europe-west1-c", m.await("Joining").Status.Instance.Zone)

	inserts := g.Inserts(name)
	require.GreaterOrEqual(t, len(inserts), 3)
	assert.NotEqual(t, inserts[0].RequestID, inserts[1].RequestID)
	assert.False(t, gceReview(t, hub, gceInvitation(t, inserts[0].Instance)).Authenticated,
		"the token of the attempt that failed")
	assert.True(t, gceReview(t, hub, gceInvitation(t, g.instance(t, name))).Authenticated)
}

func (g gceRig) foreign(t *testing.T) {
	theirs := &fakegce.Instance{
		Name: "gce-foreign", ID: "1", Status: "RUNNING", Labels: map[string]string{"spokelet-machine": "another"},
	}
	g.Put(gceProject, gceZone, theirs.Name, theirs)
	m := gcePlane(t, theirs.Name)
	m.await("ForeignInstance", "left alone")
	m.delete().awaitGone()
	assert.Empty(t, g.Inserts(theirs.Name))
	assert.Equal(t, *theirs, g.instance(t, theirs.Name))

	m = gcePlane(t, "gce-released")
	m.await("Joining")
	released := g.instance(t, m.name)
	released.Labels = nil
	g.Put(gceProject, gceZone, m.name, &released)
	m.delete().awaitGone()
	assert.Equal(t, released, g.instance(t, m.name))
}

// deletedMidway deletes a machine whose insert got no answer, and shows no instance yet.
func (g gceRig) deletedMidway(t *testing.T) {
	const name = "gce-midway"
	release := g.Hold(name)
	g.Fail("insert", name, fakegce.Fault{LoseReply: true})
	m := gcePlane(t, name)
	m.await("Error", "EOF")
	g.Fail("insert", name, fakegce.Fault{Code: http.StatusTooManyRequests, Message: "Slow down."})
	assert.NotNil(t, m.await("GoogleError", "Slow down.").Status.Instance, "the first request may still count")
	assert.NotNil(t, m.invitation())
	m.delete().await("Creating", "got no answer")

	running := g.instance(t, name)
	running.Status = "RUNNING"
	g.Put(gceProject, gceZone, name, &running)
	release()
	m.poke()
	m.awaitGone()
	assert.Empty(t, g.Instances(name))
}

// staleAttempt has Google fail without a clear answer until the token is too old to send.
func (g gceRig) staleAttempt(t *testing.T) {
	const name = "gce-stale"
	g.Fail("insert", name,
		fakegce.Fault{Code: http.StatusInternalServerError, Reason: "backendError", Message: "Internal error."})
	m := gcePlane(t, name)
	first := m.await("GoogleError", "Internal error.").Status.Instance
	require.NotNil(t, first)
	require.NoError(
		t,
		m.patch(`{"status": {"instance": {"sentAt": "2020-01-01T00:00:00Z", "tokenExpires": "2020-01-01T00:30:00Z"}}}`,
			"status"),
	)
	eventually(t, func(c *assert.CollectT) {
		inserts := g.Inserts(name)
		assert.NotEqual(c, first.RequestID, inserts[len(inserts)-1].RequestID)
	})
	g.Fail("insert", name, fakegce.Fault{})
	m.await("Joining")
	instance := g.instance(t, name)
	assert.True(t, gceReview(t, hub, gceInvitation(t, instance)).Authenticated)

	instance.Status = "TERMINATED"
	g.Put(gceProject, gceZone, name, &instance)
	require.NoError(t, m.patch(`{"status": {"instance": {"operation": "long-forgotten"}}}`, "status"))
	assert.Empty(t, m.await("NotRunning", "TERMINATED").Status.Instance.Operation)
}

func (g gceRig) oneHolder(t *testing.T) {
	const name = "gce-taken"
	clusters := kube.ManagedClusters.On(hub.client)
	take := func() *clusterv1.ManagedCluster {
		theirs, err := clusters.Create(t.Context(), &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}})
		require.NoError(t, err)
		return theirs
	}
	take()
	pair := []gceMachine{
		gceCreate(t, gceDeclared("gce-taken-a", name, gcev1.ControlPlane)),
		gceCreate(t, gceDeclared("gce-taken-b", name, gcev1.ControlPlane)),
	}
	for _, m := range pair {
		m.await("NameTaken", "A ManagedCluster named gce-taken exists")
		assert.Nil(t, m.invitation())
	}

	// Both wake at once.
	_, err := clusters.Delete(t.Context(), name, "")
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		pair[0], pair[1] = pair[1], pair[0]
		assert.NotEmpty(c, g.Inserts(pair[0].name))
	})
	pair[0].await("Joining")
	pair[1].await("NameTaken", pair[0].name)
	pair[1].delete().awaitGone()
	assert.Empty(t, g.Inserts(pair[1].name))

	theirs := take()
	pair[0].delete().awaitGone()
	stored, err := clusters.Get(t.Context(), name)
	require.NoError(t, err)
	assert.Equal(t, theirs.UID, stored.UID)
	assert.Nil(t, stored.DeletionTimestamp)
}

// lost also checks that an instance which cannot be read does not count as gone.
func (g gceRig) lost(t *testing.T) {
	m := gcePlane(t, "gce-lost")
	m.await("Joining")
	g.Fail(
		"get",
		m.name,
		fakegce.Fault{
			Code: http.StatusForbidden, Reason: "forbidden", Message: "Required 'compute.instances.get' permission",
		},
	)
	m.poke()
	assert.NotEmpty(t, m.await("GoogleError", "Required 'compute.instances.get' permission").Status.Instance.InternalIP)
	g.Fail("get", m.name, fakegce.Fault{})
	g.Put(gceProject, gceZone, m.name, nil)
	m.await("InstanceLost")
	awaitIdle(t, g.daemon, hub, hub, "machines")
	m.delete().awaitGone()
	assert.Len(t, g.Inserts(m.name), 1)
}
