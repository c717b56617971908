package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() {
	more = append(more, func(root *cobra.Command, t *target) {
		root.AddCommand(unjoinCommand(t))
		join, _, err := root.Find([]string{"join"})
		cobra.CheckErr(err)
		addTakeover(join, t)
	})
}

// takeoverFlags are those of join that do not say how to register.
var takeoverFlags = []string{"takeover", "kubeconfig", "context", "dry-run", "timeout", "output", "image", "external", "values", "set", "wait"}

func addTakeover(join *cobra.Command, t *target) {
	flags, preRun, run := join.Flags(), join.PreRunE, join.RunE
	wanted := flags.Bool("takeover", false, "replace the cluster's stock klusterlet, and keep its name, certificate and workloads")
	join.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		flags.VisitAll(func(flag *pflag.Flag) {
			if !*wanted {
				return
			}
			delete(flag.Annotations, cobra.BashCompOneRequiredFlag)
			if flag.Changed && !slices.Contains(takeoverFlags, flag.Name) {
				err = fmt.Errorf("--takeover keeps the stock agent's hub, name and certificate: leave out --%s", flag.Name)
			}
		})
		if err != nil {
			return err
		}
		return preRun(cmd, args)
	}
	join.RunE = func(cmd *cobra.Command, args []string) error {
		if !*wanted {
			return run(cmd, args)
		}
		var f installFlags
		f.dryRun, _ = flags.GetBool("dry-run")
		f.timeout, _ = flags.GetDuration("timeout")
		f.output, _ = flags.GetString("output")
		f.pods.Image, _ = flags.GetString("image")
		f.pods.External, _ = flags.GetBool("external")
		f.pods.Overrides.Files, _ = flags.GetStringArray("values")
		f.pods.Overrides.Set, _ = flags.GetStringArray("set")
		wait, _ := flags.GetBool("wait")
		return t.onCluster(cmd, f.timeout, func(ctx context.Context, c call) error {
			if err := takeOver(ctx, c, &f); err != nil || !wait || f.dryRun {
				return err
			}
			return awaitTakeover(ctx, c)
		})
	}
}
