package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/test/harness"
)

// TestUpgrade follows the changelog's steps on what an earlier version has stored. One control
// plane is hub and cluster.
func TestUpgrade(t *testing.T) {
	earlier := harness.Programs(os.Getenv("SPOKELET_EARLIER_BIN"))
	if earlier == "" {
		t.Skip("run `make test-upgrade FROM=COMMIT`")
	}
	p := startPlane(t, sandbox.Options{Name: "upgraded"})
	m := &member{t: t, name: "upgraded", hub: p, spoke: p, namespace: ocm.AgentNamespace}
	run := func(of harness.Programs, args ...string) string {
		result, err := harness.Run(t.Context(), "", of.Path("spokectl"), append(args, "--kubeconfig", p.Kubeconfig)...)
		require.NoError(t, err)
		return firstLine(result.Stdout)
	}
	start := func(of harness.Programs, program, account string, args ...string) *harness.Daemon {
		kubeconfig, err := p.KubeconfigFor("system:serviceaccount:" + account + ":" + program)
		require.NoError(t, err)
		daemon, err := harness.StartDaemon(
			filepath.Join(t.TempDir(), program+".log"),
			of.Path(program),
			append(args, "--kubeconfig", kubeconfig)...)
		require.NoError(t, err)
		stopAtEnd(t, daemon.Process)
		return daemon
	}
	port, err := sandbox.FreePort()
	require.NoError(t, err)
	gateway := fmt.Sprint("--gateway-addr=127.0.0.1:", port)
	startHub := func(of harness.Programs) *harness.Daemon {
		run(of, "init", "--external", gateway)
		return start(of, "spokelet-hub", ocm.HubNamespace, gateway)
	}
	startAgent := func(of harness.Programs) *harness.Daemon {
		run(of, "join", "--external", "--cluster-name", m.name, "--hub-apiserver", p.URL,
			"--hub-token", run(of, "get", "token", "-o", "token"), "--ca-file", tempFile(t, "ca.crt", p.CA))
		return start(of, "spokelet", ocm.AgentNamespace, "agent", "--cluster-name", m.name)
	}
	deliver := func(by harness.Programs, value string) {
		object := func(name string) string {
			return "{apiVersion: v1, kind: ConfigMap, metadata: {name: upgraded-" + name + "}, data: {value: " + value + "}}\n"
		}
		run(by, "apply", "app", "--cluster", m.name, "--wait", "--timeout", patience.String(), "-f",
			tempFile(t, "app.yaml", []byte(object("made")+"---\n"+object("there"))))
		assert.Equal(t, []string{value, value}, []string{m.received(t, "made"), m.received(t, "there")})
	}
	identities := func() string {
		return m.certificate(
			t,
		).user + p.kubectl(t, "", "get", "csr,appliedmanifestworks,configmaps", "-n", "default", "-o",
			"jsonpath={.items[*].metadata.uid}")
	}

	p.kubectl(t, "", "create", "configmap", "upgraded-there", "-n", "default")
	oldHub, oldAgent := startHub(earlier), startAgent(earlier)
	run(earlier, "accept", "--clusters", m.name, "--wait", "--timeout", patience.String())
	deliver(earlier, "one")
	before := identities()

	oldHub.Kill()
	startHub(programs)
	deliver(programs, "two")
	oldAgent.Kill()
	startAgent(programs)
	deliver(programs, "three")
	assert.Equal(t, before, identities())
	eventually(t, func(c *assert.CollectT) {
		_, err := p.spokectl(t, "why", m.name, "app")
		assert.NoError(c, err, "every link holds, the tunnel too")
	})

	run(programs, "delete", "work", "app", "--cluster", m.name, "--wait")
	assert.Equal(t, []string{"", "three"}, []string{m.received(t, "made"), m.received(t, "there")},
		"only what the earlier agent created goes")
}
