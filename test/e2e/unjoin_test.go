package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/test/harness"
)

// assertUnjoined checks that nothing is left of the agent, and that its one object is released.
func (m *member) assertUnjoined(uid string) {
	m.t.Helper()
	// Before 1.24, Kubernetes puts a token of its own in each namespace.
	assert.Empty(
		m.t,
		m.spoke.kubectl(m.t, "", "get", "secrets", "--field-selector", "type!=kubernetes.io/service-account-token", "-n",
			m.namespace, "-o", "name"),
	)
	assert.Empty(m.t, m.spoke.kubectl(m.t, "", "get", "leases", "-n", m.namespace, "-o", "name"))
	assert.NotContains(m.t, m.spoke.jsonPath(m.t, "", "appliedmanifestworks", "{.items[*].spec.agentID}"), m.namespace)
	assert.Equal(
		m.t,
		uid,
		m.spoke.jsonPath(m.t, "default", "configmap/"+m.name+"-app",
			"{.metadata.uid}{.metadata.labels}{.metadata.annotations}"),
	)
}

func TestUnjoinAndJoinAgain(t *testing.T) {
	t.Parallel()
	m := joinedMember(t)
	m.deliver("one")
	unjoin, uid := []string{
		"unjoin", "--namespace", m.namespace,
	}, spoke.jsonPath(
		t,
		"default",
		"configmap/"+m.name+"-app",
		"{.metadata.uid}",
	)
	eventually(t, func(c *assert.CollectT) {
		assert.Regexp(c, m.name+`-app +1 +0\n`, spoke.mustSpokectl(t, append(unjoin, "--dry-run", "--yes")...))
	})
	assert.Regexp(t, m.name+`-app +0 +1\n`, spoke.mustSpokectl(t, append(unjoin, "--dry-run", "--purge")...))
	spoke.mustFail(t, unjoin, "--yes")
	m.deliver("two")

	out := spoke.mustSpokectl(t, append(unjoin, "--yes")...)
	assert.Contains(t, out, "The hub has detached")
	assert.Contains(t, out, "configmaps default/"+m.name+"-app")
	m.assertUnjoined(uid)
	eventually(t, func(c *assert.CollectT) {
		_, err := kube.ManagedClusters.On(hub.client).Get(t.Context(), m.name)
		assert.True(c, apierrors.IsNotFound(err), err)
	})
	assert.Contains(t, spoke.mustSpokectl(t, append(unjoin, "--yes")...), "It holds no work")

	m.invite()
	m.awaitRequest()
	m.accept()
	m.deliver("three")
	assert.Equal(t, uid, spoke.jsonPath(t, "default", "configmap/"+m.name+"-app", "{.metadata.uid}"))
}

func TestUnjoinWithoutAgentOrHub(t *testing.T) {
	t.Parallel()
	m := joinedMember(t)
	m.deliver("one")
	m.agent.Kill()
	m.relay.Set(harness.Silent)
	uid := spoke.jsonPath(t, "default", "configmap/"+m.name+"-app", "{.metadata.uid}")
	out := spoke.mustSpokectl(t, "unjoin", "--namespace", m.namespace, "--yes")
	assert.Contains(t, out, "The hub was not told")
	assert.Contains(t, out, "spokectl detach --clusters "+m.name)
	m.assertUnjoined(uid)
}

func TestUnjoinPurge(t *testing.T) {
	r := newRig(t, "--agent-id", "purged")
	made, held, both := configMap("made", ""), configMap("held", ""), configMap("both", "")
	there, orphan, inhabited := configMap("there", ""), configMap("orphan", ""), namespace("$N-inhabited")
	r.put(spoke, there)
	r.deliver("a", "", made, held, both, there, orphan, inhabited)
	r.deliver(
		"b",
		`deleteOption: {propagationPolicy: SelectivelyOrphan, selectivelyOrphans: {orphaningRules: [{group: "", resource: configmaps, namespace: $N, name: orphan}]}}`,
		both,
		orphan,
	)
	r.put(spoke, replaceOnce(configMap("foreign", ""), "$N", "$N-inhabited"))
	r.edit(held, `{metadata: {finalizers: [example.com/hold]}}`)
	r.awaitSaved(2)
	r.agent.Kill()
	uids, purge := r.uidsOf(
		there,
		orphan,
		inhabited,
	), []string{
		"unjoin", "--namespace", r.name + "-agent", "--purge", "--yes",
	}

	result, err := spoke.spokectl(t, append(purge, "--dry-run")...)
	require.NoError(t, err)
	assert.Contains(t, result.Stdout, "It holds no work")
	assert.Contains(t, result.Stderr, "--agent-id")
	purge = append(purge, "--agent-id", "purged")
	spoke.killWhen(t, purge, func(c *assert.CollectT) {
		assert.Nil(c, r.find(c, both))
		assert.NotNil(c, r.find(c, held).GetDeletionTimestamp())
	})
	r.edit(held, `{metadata: {finalizers: null}}`)
	out := spoke.mustSpokectl(t, purge...)
	assert.Nil(t, r.find(t, made))
	assert.NotContains(t, out, "/made")
	for manifest, uid := range uids {
		r.assertReleased(manifest, uid)
		assert.Contains(t, out, r.get(manifest).GetName()+"\n")
	}
	r.awaitSaved(0)
	assert.NotContains(t, spoke.jsonPath(t, "", "appliedmanifestworks", "{.items[*].spec.agentID}"), "purged")
}
