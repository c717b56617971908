package registration

import (
	"context"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/pkg/auth"
)

// Presence is who the agent is on which hub. A tenant is started anew when any of it changes.
type Presence struct {
	Identity auth.Identity
	// Name and Cluster are the hub's entry in a kubeconfig.
	Name    string
	Cluster *clientcmdapi.Cluster
}

// Kubeconfig returns the stock layout of a kubeconfig for this hub.
func (p Presence) Kubeconfig(user *clientcmdapi.AuthInfo) clientcmdapi.Config {
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{p.Name: p.Cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"default-auth": user},
		Contexts:       map[string]*clientcmdapi.Context{"default-context": {Cluster: p.Name, AuthInfo: "default-auth", Namespace: "configuration"}},
		CurrentContext: "default-context",
	}
}

type presenceKey struct{}

func withPresence(ctx context.Context, c *credential) context.Context {
	return context.WithValue(ctx, presenceKey{}, c.presence())
}

// Hub returns the presence that a tenant's context belongs to.
func Hub(ctx context.Context) (Presence, bool) {
	presence, ok := ctx.Value(presenceKey{}).(Presence)
	return presence, ok
}
