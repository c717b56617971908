package node

import (
	"net"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/internal/demo/gitserver"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// git has the hub's pod, with its read-only root, check out and render a chart.
func (n *node) git(t *testing.T) {
	repos, err := gitserver.Start(t.TempDir(), gitserver.Options{})
	require.NoError(t, err)
	defer repos.Close()
	_, err = repos.Commit("apps", "main", map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: greeting, version: 1.0.0}",
		"templates/text.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: greeting}\ndata: {text: " +
			"{{ upper \"hello\" }}}\n",
	})
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(repos)
	require.NoError(t, server.Listener.Close())
	server.Listener, err = net.Listen("tcp", hubIP+":0")
	require.NoError(t, err)
	server.Start()
	defer server.Close()

	spokectl(t, "repo", "add", "apps", server.URL+"/apps.git", "--group", "global", "--wait")
	assert.Equal(t, "HELLO", kubectl(t, "get", "configmap", "greeting", "-o", "jsonpath={.data.text}"))
	spokectl(t, "repo", "delete", "apps", "--wait")
	assert.Empty(t, kubectl(t, "get", "configmap", "greeting", "--ignore-not-found"))
}

// unjoinAndImport takes the agent's pods away, and has the hub's pod install them again.
func (n *node) unjoinAndImport(t *testing.T) {
	web := n.web(t)
	spokectl(t, "unjoin", "--yes")
	n.awaitPods(t, ocm.AgentNamespace, 0)
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, kubectl(c, "get", "managedclusters", "-o", "name")) })

	server := kubectl(t, "config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}")
	spokectl(t, "init", "--image", image, "--set", "import.hubAPIServer="+server)
	kubectl(t, "create", "secret", "generic", "access", "--from-file=kubeconfig="+os.Getenv("KUBECONFIG"))
	_, err := try(
		`{apiVersion: spokelet.io/v1alpha1, kind: ClusterImport, metadata: {name: `+cluster+`}, spec: {kubeconfigSecret: access}}`,
		kubeBin+"/kubectl",
		"create",
		"-f",
		"-",
	)
	require.NoError(t, err)
	kubectl(t, "wait", "clusterimport/"+cluster, "--for=jsonpath={.status.state}=Imported", "--timeout="+patience.String())
	spokectl(t, "apply", "web", "-f", "testdata/web.yaml", "--cluster", cluster, "--wait")
	assert.Equal(t, web.UID, n.web(t).UID)
	n.readLog(t)
}
