package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestAddContext(t *testing.T) {
	config := &clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"h": {Server: "https://hub/prefix/", ProxyURL: "http://proxy"}, "west": {Server: "https://west"},
		},
		Contexts: map[string]*clientcmdapi.Context{"hub": {Cluster: "h", AuthInfo: "me", Namespace: "of-the-hub"}},
	}
	require.NoError(t, addContext(config, "hub", "east", "east"))
	assert.Equal(
		t,
		&clientcmdapi.Cluster{
			Server: "https://hub/prefix/apis/proxy.spokelet.io/v1/clusters/east/proxy", ProxyURL: "http://proxy",
		},
		config.Clusters["east"],
	)
	assert.Equal(t, &clientcmdapi.Context{Cluster: "east", AuthInfo: "me"}, config.Contexts["east"])

	config.Contexts["east"].Namespace = "chosen"
	require.NoError(t, addContext(config, "hub", "east", "east"))
	assert.Equal(t, "chosen", config.Contexts["east"].Namespace)

	require.ErrorContains(t, addContext(config, "hub", "west", "west"), "--name")
	require.ErrorContains(t, addContext(config, "hub", "hub", "west"), "--name")
	require.ErrorContains(t, addContext(config, "east", "other", "west"), "already leads to a managed cluster")
	require.ErrorContains(t, addContext(config, "", "other", "west"), "no context")
	assert.Equal(t, "https://west", config.Clusters["west"].Server)
}
