package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/test/harness"
)

// takeOverSingleton makes p, whose stock operator is at zero replicas, a stock hub that manages itself.
func takeOverSingleton(t *testing.T, p *plane) {
	controller, err := harness.Stock().StartStockHub(t.TempDir(), p.Cluster)
	require.NoError(t, err)
	stopAtEnd(t, controller)
	m := newMemberOf(t, "singleton", p, p)
	m.namespace = ocm.AgentNamespace
	m.invite()
	p.applyYAML(t,
		klusterletWith("name: klusterlet", "clusterName: singleton, imagePullSpec: stock, deployOption: {mode: Singleton}"))
	p.kubectl(t, "", "scale", "deployment/klusterlet", "-n", ocm.HubNamespace, "--replicas=1")
	m.accept()
	m.deliver("one")
	owners := func() string {
		return p.jsonPath(t, "default", "configmap/singleton-app", "{.metadata.ownerReferences[*].kind}")
	}
	uid, issued := m.appUID(), m.certificate(t)
	require.Equal(t, "AppliedManifestWork", owners())
	require.Contains(t, issued.user, p.jsonPath(t, "", "klusterlet/klusterlet", "{.metadata.uid}"))

	p.mustSpokectl(t, "join", "--takeover", "--external", "--timeout", patience.String())
	assert.Empty(t, p.kubectl(t, "", "get", "klusterlets,pods", "-A", "-o", "name"))
	// An API that is down does not hold the takeover up for good.
	p.applyYAML(t, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com},
spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}`)
	m.start("agent", "--cert-renew-after", "3s").deliver("two")
	assert.Regexp(t, `some kinds cannot be searched.*down\.example\.com`, m.agent.Log())
	assert.Equal(t, uid, m.appUID())
	assert.Empty(t, owners())
	assert.Equal(t, issued.user, m.awaitRenewal(issued).user)
	p.mustSpokectl(t, "delete", "work", "singleton-app", "--cluster", m.name, "--wait")
	assert.Empty(t, m.received(t, "app"))
}
