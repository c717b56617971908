package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/dashboard"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

func dashboardCommand(t *target) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use: "dashboard", Short: "Serve a live page of the fleet to this machine's browser", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var hub call
			err := t.onHub(cmd, 30*time.Second, func(ctx context.Context, c call) error {
				hub = c
				// No cluster may have this name, so it only tries the hub and the right.
				_, err := kube.Metadata(kube.ManagedClusters).On(c.client).List(ctx, kube.Named("default"))
				if apierrors.IsForbidden(err) {
					return fmt.Errorf("the dashboard takes the rights to list and watch managedclusters: ask for them, "+
						"or check that --context selects the hub: %w", err)
				}
				return err
			})
			if err != nil {
				return err
			}
			ctx, fleet := cmd.Context(), dashboard.NewFleet(hub.client.URL("/").Host)
			server, err := dashboard.Listen(ctx, port, fleet, dashboard.Hub{Client: hub.client})
			if err != nil {
				return err
			}
			defer reconcile.Start(ctx, fleet.Watches(hub.client)...)()
			// No browser is started, since other users could read the secret in its arguments.
			hub.notef("Open this address, and keep it to yourself: it acts with your credentials. Ctrl-C stops the dashboard.")
			hub.sayf("%s", server.URL())
			return server.Serve(ctx)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the port on 127.0.0.1 (default: any that is free)")
	return cmd
}
