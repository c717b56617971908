package e2e

import (
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	gcev1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
	"github.com/spokelet/spokelet/test/fakegce"
)

const gceOtherZone = "europe-west1-d"

// laterIDs keeps the instances of parallel tests apart, since a deletion goes by the ID.
var laterIDs atomic.Uint64

// putLater gives Google the instance that a machine got after the backup from which the hub is restored.
func (g gceRig) putLater(m gceMachine, zone string) fakegce.Instance {
	later := fakegce.Instance{
		Name:   m.name,
		ID:     strconv.FormatUint(100+laterIDs.Add(1), 10),
		Status: "RUNNING",
		Labels: map[string]string{
			"spokelet-machine": string(m.uid),
			"spokelet-request": "12345678-0000-0000-0000-000000000000",
			"spokelet-spec":    "later",
		},
	}
	g.Put(gceProject, zone, m.name, new(later))
	return later
}

// restored has control planes whose zone was corrected after the backup: between two attempts, and during one.
func (g gceRig) restored(t *testing.T) {
	for name, code := range map[string]int{"gce-restored-between": http.StatusTooManyRequests, "gce-restored-during": http.StatusInternalServerError} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g.Fail("insert", name, fakegce.Fault{Code: code, Message: "Not now."})
			m := gcePlane(t, name)
			m.await("GoogleError", "Not now.")
			g.Fail("list", name,
				fakegce.Fault{Code: http.StatusForbidden, Message: "Required 'compute.instances.list' permission"})
			m.await("GoogleError", "compute.instances.list")
			later := g.putLater(m, gceOtherZone)
			g.Fail("insert", name, fakegce.Fault{})
			g.Fail("list", name, fakegce.Fault{})
			in := m.await("Joining").Status.Instance
			assert.Equal(t, []string{gceOtherZone, name + "-12345678"}, []string{in.Zone, in.NodeName})
			assert.Equal(t, later, g.instance(t, name))
			m.delete().awaitGone()
			assert.Empty(t, g.Instances(name))
		})
	}
}

// restoredAndDeleted deletes nodes that, for all the hub knows, still wait for their control plane.
func (g gceRig) restoredAndDeleted(t *testing.T) {
	m := gceCreate(t, gceDeclared("gce-behind-1", "gce-behind", gcev1.Node))
	m.await("Waiting")
	copied := g.putLater(m, gceOtherZone)
	copied.Name, copied.ID = "gce-behind-copy", "8"
	theirs := fakegce.Instance{Name: m.name, ID: "9", Status: "RUNNING"}
	g.Put(gceProject, gceOtherZone, copied.Name, new(copied))
	g.Put(gceProject, "europe-west1-c", m.name, new(theirs))
	m.delete().awaitGone()
	assert.Equal(t, theirs, g.instance(t, m.name))
	assert.Equal(t, copied, g.instance(t, copied.Name))

	// A project that is closed does not hold a machine that has no instance.
	m = gceCreate(t, gceDeclared("gce-behind-2", "gce-behind", gcev1.Node))
	require.Nil(t, m.await("Waiting").Status.Instance)
	g.Fail("get", m.name, fakegce.Fault{Code: http.StatusTooManyRequests, Message: "Slow down."})
	m.delete().await("GoogleError", "Slow down.")
	g.Fail("get", m.name, fakegce.Fault{Code: http.StatusForbidden, Reason: "rateLimitExceeded", Message: "Too fast."})
	m.await("GoogleError", "Too fast.")
	g.Fail("get", m.name, fakegce.Fault{Code: http.StatusForbidden, Message: "No such project, or no right to it."})
	m.awaitGone()
}
