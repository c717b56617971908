package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spokelet/spokelet/internal/install"
)

// installFlags are what init and join share.
type installFlags struct {
	writeFlags
	pods install.Pods
}

func (f *installFlags) bind(cmd *cobra.Command, program string) {
	f.writeFlags.bind(cmd)
	f.bindOutput(cmd)
	cmd.Flags().StringVar(&f.pods.Image, "image", "", "container image that holds "+program)
	cmd.Flags().BoolVar(&f.pods.External, "external", false, "install all but the pods, for a "+program+" that you run yourself")
	cmd.MarkFlagsMutuallyExclusive("image", "external")
}

func (f *installFlags) checkPods() error {
	if f.pods.Image == "" && !f.pods.External {
		return errors.New("there is no public image: push your own and name it with --image, or pass --external and run the program yourself")
	}
	return nil
}

// install applies a release. It lists every object in a dry run, and
// otherwise only those that it left alone.
func (f *installFlags) install(ctx context.Context, c call, release *install.Release) error {
	run := release.Apply
	if f.dryRun {
		run = release.Plan
	}
	results, err := run(ctx, c.client)
	if err != nil {
		return err
	}
	for _, result := range results {
		name := strings.ToLower(result.Object.GetKind()) + "/" + result.Object.GetName()
		switch {
		case result.Outcome == install.Kept:
			c.sayf("%s kept as it is: another installer manages it", name)
		case f.dryRun:
			c.sayf("%s %s", name, f.did(string(result.Outcome)))
		}
	}
	return nil
}

func initCommand(t *target) *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use: "init", Short: "Install the hub, or upgrade it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.checkPods(); err != nil {
				return err
			}
			release, err := install.Hub(cmd.Context(), f.pods)
			if err != nil {
				return err
			}
			if f.output != "" {
				return printYAML(cmd.OutOrStdout(), release.Objects...)
			}
			return t.onHub(cmd, f.timeout, func(ctx context.Context, c call) error {
				if err := f.install(ctx, c, release); err != nil || f.dryRun {
					return err
				}
				c.sayf("The hub is installed on %s.", c.client.Host())
				if f.pods.External {
					c.sayf("Run `spokelet-hub` against it.")
				}
				c.sayf("`spokectl get token` prints the command that joins a cluster.")
				return nil
			})
		},
	}
	f.bind(cmd, "spokelet-hub")
	return cmd
}
