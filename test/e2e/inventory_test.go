package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// kubeconfigWithSilentWatch reaches a control plane through a proxy on which
// the watches of one resource stay open, and never report a change.
func (p *plane) kubeconfigWithSilentWatch(t *testing.T, resource string) string {
	t.Helper()
	target, err := url.Parse(p.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(p.Config)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Query().Has("watch") && strings.HasSuffix(req.URL.Path, "/"+resource) {
			_, _ = io.Copy(io.Discard, req.Body)
			<-req.Context().Done()
			return
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		_ = server.Config.Close()
	})
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}}, CurrentContext: "proxy",
	})
	require.NoError(t, err)
	return tempFile(t, "kubeconfig", kubeconfig)
}

func TestWorkIsDeletedAfterItsInventoryWentUnseen(t *testing.T) {
	r := newRig(t, "--kubeconfig", spoke.kubeconfigWithSilentWatch(t, "appliedmanifestworks"))
	one := configMap("one", "")
	r.deliver("w", "", one)
	inventory := r.awaitInventory("one")
	inventories := kube.AppliedManifestWorks.On(spoke.client)
	_, err := inventories.SetFinalizer(t.Context(), inventory, workv1.AppliedManifestWorkFinalizer, false)
	require.NoError(t, err)
	_, err = inventories.Delete(t.Context(), inventory.Name, "")
	require.NoError(t, err)

	// The new object has a new UID, which the agent must write to the inventory that it believes in.
	r.remove(one)
	r.awaitField(one, "kind", "ConfigMap")
	r.delete("w")
	assert.Nil(t, r.find(t, one))
	assert.Empty(t, r.inventories(t))
}
