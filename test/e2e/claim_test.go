package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/test/harness"
)

// applyFor submits a request for a name, with a new key.
func applyFor(t *testing.T, token, name, agent string) (csr string) {
	t.Helper()
	return submitCSR(t, clientFor(t, hub.tokenConfig(token)),
		newCSR(t, auth.Identity{Cluster: name, Agent: agent}.Subject(), name))
}

func announceCluster(t *testing.T, name string) {
	t.Helper()
	cluster := &clusterv1.ManagedCluster{}
	cluster.Name = name
	_, err := kube.ManagedClusters.On(hub.client).Create(t.Context(), cluster)
	require.NoError(t, err)
}

// All approvers wait for the ManagedCluster, so its creation starts them together.
func TestRivalApprovers(t *testing.T) {
	t.Parallel()
	plain := hub.joinToken(t)
	for _, invited := range []bool{false, true} {
		name := fmt.Sprint("rivals-", invited)
		var requests []string
		commands := map[string]*sandbox.Process{}
		for _, agent := range []string{"one", "two"} {
			request := applyFor(t, plain, name, agent)
			command, err := sandbox.StartProcess(filepath.Join(t.TempDir(), "log"), nil, programs.Path("spokectl"),
				"accept", "--clusters", name, "--csr", request, "--wait", "--kubeconfig", hub.Kubeconfig)
			require.NoError(t, err)
			stopAtEnd(t, command)
			eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "no cluster of this name") })
			requests, commands[request] = append(requests, request), command
		}
		if invited {
			_, token := hub.newToken(t, "--cluster-name", name, "--auto-accept")
			requests = append(requests, applyFor(t, token, name, "three"))
		}
		announceCluster(t, name)

		eventually(t, func(c *assert.CollectT) {
			approved := 0
			for _, request := range requests {
				if strings.HasPrefix(verdictOf(c, request), "Approved") {
					approved++
				} else if command := commands[request]; command != nil {
					assert.Contains(c, command.Log(), "the name belongs to")
				}
			}
			assert.Equal(c, 1, approved)
			assert.NotEmpty(c, (&member{t: t, name: name, hub: hub}).identity(c).User)
		})
		assert.Empty(t, (&member{t: t, name: name, hub: hub}).identity(t).Retired)
	}
}

// Someone who may accept but not approve stops between the claim and the approval.
func TestClaimHoldsUntilReplaced(t *testing.T) {
	t.Parallel()
	name, limited := nameOf(t), newPetitioner(t)
	limited.grant(
		`{apiGroups: ["*"], resources: [managedclusters, managedclusters/accept, clusteridentities, certificatesigningrequests], verbs: [get, list, watch, patch, update]}`,
	)
	announceCluster(t, name)
	first := applyFor(t, hub.joinToken(t), name, "first")
	eventually(t, func(c *assert.CollectT) {
		_, err := harness.Run(t.Context(), "", programs.Path("spokectl"), "accept", "--clusters", name, "--kubeconfig",
			limited.kubeconfig)
		assert.ErrorContains(c, err, "approve CSR "+first)
	})

	_, token := hub.newToken(t, "--cluster-name", name, "--auto-accept")
	second := applyFor(t, token, name, "second")
	accept := []string{"accept", "--clusters", name, "--csr", second}
	hub.mustFail(t, accept, "the name belongs to "+auth.Identity{Cluster: name, Agent: "first"}.User(), "--replace")
	hub.awaitIdle(t, joinControllers...)
	assert.Empty(t, verdictOf(t, second))

	hub.mustSpokectl(t, append(accept, "--replace")...)
	assert.Equal(t, "Denied/OperatorDenied", verdictOf(t, first), "or its approval could still come, and win")
	assert.Contains(t, verdictOf(t, second), "Approved/")
}
