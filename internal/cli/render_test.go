package cli

import (
	"bytes"
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRenderCommand(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"plain/a.yaml":   {Data: []byte("{apiVersion: v1, kind: Secret, metadata: {name: plain}}")},
		"app/Chart.yaml": {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		"app/fleet.yaml": {
			Data: []byte(
				"helm: {force: true, values: {id: '${ .ClusterName }-${ .ClusterLabels.env }'}}\ntargetCustomizations: " +
					"[{clusterGroup: lab, doNotDeploy: true}]"),
		},
		"app/templates/c.yaml": {Data: []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.id }}\n" +
			"data:\n  minor: v{{ .Capabilities.KubeVersion.Minor }}\n  password: {{ randAlpha 16 }}")},
	}))
	newUser := func() {
		t.Setenv("XDG_CACHE_HOME", t.TempDir())
		t.Setenv("HOME", t.TempDir())
	}
	run := func(args ...string) (string, string, error) {
		var stdout, stderr bytes.Buffer
		cmd := New()
		cmd.SetArgs(append([]string{"render", dir}, args...))
		cmd.SetOut(&stdout)
		cmd.SetErr(&stderr)
		err := cmd.ExecuteContext(t.Context())
		return stdout.String(), stderr.String(), err
	}

	newUser()
	args := []string{"--paths", "app", "--cluster-name", "edge", "--cluster-label", "env=prod", "--kube-version", "1.29.3"}
	first, notes, err := run(args...)
	require.NoError(t, err)
	assert.Regexp(
		t,
		`^apiVersion: v1\ndata:\n  minor: v29\n  password: \w{16}\nkind: ConfigMap\nmetadata:\n  name: edge-prod\n  namespace: default\n$`,
		first,
	)
	assert.Equal(t, "note: app/fleet.yaml:1: helm.force is not supported, and has no effect\n", notes)
	again, _, _ := run(args...)
	assert.Equal(t, first, again)
	newUser()
	again, _, _ = run(args...)
	assert.NotEqual(t, first, again)

	printed, notes, err := run("--cluster-group", "lab")
	require.NoError(t, err)
	assert.Equal(t, "apiVersion: v1\nkind: Secret\nmetadata:\n  name: plain\n  namespace: default\n", printed)
	assert.Contains(t, notes, "app: not delivered to such a cluster")

	printed, _, err = run()
	require.ErrorContains(t, err, `no entry for key "env"`)
	assert.Empty(t, printed)
}
