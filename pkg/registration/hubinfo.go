package registration

import (
	"context"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/pkg/auth"
)

// HubInfo is the agent's identity and its hub's address. Components are restarted when any of it changes.
type HubInfo struct {
	Identity auth.Identity
	// Name and Cluster are the hub's entry in a kubeconfig.
	Name    string
	Cluster *clientcmdapi.Cluster
}

// Kubeconfig returns a kubeconfig for this hub, with the same names in it that a stock agent uses.
func (p HubInfo) Kubeconfig(user *clientcmdapi.AuthInfo) clientcmdapi.Config {
	return clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{p.Name: p.Cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"default-auth": user},
		Contexts: map[string]*clientcmdapi.Context{
			"default-context": {Cluster: p.Name, AuthInfo: "default-auth", Namespace: "configuration"},
		},
		CurrentContext: "default-context",
	}
}

type hubInfoKey struct{}

func withHubInfo(ctx context.Context, c *credential) context.Context {
	return context.WithValue(ctx, hubInfoKey{}, c.hubInfo())
}

// Hub returns the HubInfo from a component's context.
func Hub(ctx context.Context) (HubInfo, bool) {
	hubInfo, ok := ctx.Value(hubInfoKey{}).(HubInfo)
	return hubInfo, ok
}
