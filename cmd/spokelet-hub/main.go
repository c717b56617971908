// Command spokelet-hub runs the hub's jobs against a Kubernetes API server.
package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spokelet/spokelet/internal/daemon"
	"github.com/spokelet/spokelet/pkg/hub"
)

func main() {
	var flags daemon.Flags
	var controllers []string
	root := &cobra.Command{
		Use:   "spokelet-hub",
		Short: "Accept managed clusters and watch over them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.Run(cmd.Context(), func(env daemon.Env) (func(context.Context), error) { return hub.New(env, controllers) })
		},
	}
	flags.Bind(root.Flags(), "the hub")
	root.Flags().StringSliceVar(&controllers, "controllers", hub.Jobs(), "jobs to run")
	daemon.Main(root)
}
