package registration

import (
	"context"
	"fmt"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// FindName returns the name of a cluster that knows only its client id: the
// one that it has joined under, or else the one that the hub keeps for the id.
func FindName(ctx context.Context, local *kube.Client, opts Options) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	secrets := kube.Secrets.On(local).In(opts.Namespace)
	stored, err := secrets.List(ctx, kube.Named(ocm.HubSecret))
	if err != nil {
		return "", fmt.Errorf("read Secret %s/%s on this cluster: %w", opts.Namespace, ocm.HubSecret, err)
	}
	for _, secret := range stored {
		if current, err := parseCredential(secret); err == nil {
			return current.Cluster, nil
		}
	}
	source := sourceOf(secrets, opts, func() {})
	defer reconcile.Start(ctx, source.Run)()
	bootstrap, err := source.read(ctx)
	if err != nil {
		return "", err
	}
	first := bootstrap.endpoints[0]
	hub, err := kube.New(first.config, kube.Options{})
	if err != nil {
		return "", err
	}
	defer hub.Reconnect()
	name, err := auth.ClusterFor(ctx, hub, bootstrap.clientID)
	return name, explain.Bootstrap(first.hub.Server, err)
}
