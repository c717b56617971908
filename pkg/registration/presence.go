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

type presenceKey struct{}

func withPresence(ctx context.Context, c *credential) context.Context {
	return context.WithValue(ctx, presenceKey{}, Presence{Identity: c.Identity, Name: c.hub.name, Cluster: c.hub.DeepCopy()})
}

// Hub returns the presence that a tenant's context belongs to.
func Hub(ctx context.Context) (Presence, bool) {
	presence, ok := ctx.Value(presenceKey{}).(Presence)
	return presence, ok
}
