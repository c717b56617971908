package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// TestDeliveryAfterARestoreOfTheHub changes the hub's objects while spokelet-hub runs, but cannot see them.
func TestDeliveryAfterARestoreOfTheHub(t *testing.T) {
	t.Parallel()
	p := startPlane(t, sandbox.Options{Name: "restored"})
	o, link := newOrderRig(t, p), startFaultProxy(t, p)
	o.run("init --external")
	startDaemon(t, "spokelet-hub", "--kubeconfig",
		p.kubeconfigVia(t, link.URL, "system:serviceaccount:"+ocm.HubNamespace+":spokelet-hub"))
	m := o.puppet("a")

	// An edit after the restore gets the same generation as the edit that the restore undid.
	order := func(value string) {
		o.put(`{apiVersion: spokelet.io/v1alpha1, kind: Delivery, metadata: {name: $N-order},
spec: {targets: [{clusterName: $N-a}], objects: [{manifest: ` + orderMap("order", value) + `}]}}`)
	}
	order("first")
	o.awaitWork(m, "$N-order", "first")
	backup, err := p.Backup()
	require.NoError(t, err)
	order("undone")
	o.awaitWork(m, "$N-order", "undone")
	link.Cut()
	require.NoError(t, p.Restore(t.Context(), backup))
	require.True(t, o.declares(t, m, "$N-order", "first"))
	order("latest")
	link.Mend()
	o.awaitWork(m, "$N-order", "latest")

	// A cluster that is made anew is still selected, but lacks the label that got it a bundle.
	m.patch(`{"metadata": {"labels": {"tier": "gold"}}}`)
	o.commit(map[string]string{"gold/map.yaml": orderMap("gold", "1"), "gold/fleet.yaml": `targetCustomizations:
- {name: others, doNotDeploy: true, clusterSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}}`})
	o.follow("")
	o.awaitWork(m, "$N-gold", "$N-gold")
	link.Cut()
	m.patch(`{"metadata": {"finalizers": null}}`)
	p.kubectl(t, "", "delete", "managedcluster", m.name)
	link.Mend()
	o.puppet("a")
	eventually(t, func(c *assert.CollectT) {
		status := p.kubectl(t, "", "get", "gitrepo", o.name, "-n", ocm.HubNamespace, "-o", "jsonpath={.status}")
		assert.Contains(c, status, "written for an earlier cluster of this name")
	})
	assert.True(t, o.declares(t, m, "$N-gold", "$N-gold"))
}
