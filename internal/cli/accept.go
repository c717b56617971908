package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/spokelet/spokelet/internal/membership/accept"
)

type acceptOptions struct {
	writeFlags
	accept.Options
	clusters clusterNames
}

func acceptCommand(t *target) *cobra.Command {
	var o acceptOptions
	cmd := &cobra.Command{
		Use: "accept --clusters NAME,...", Short: "Approve the requests of clusters, and accept them", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.clusters.complete(); err != nil {
				return err
			}
			if o.CSR != "" && len(o.clusters) > 1 {
				return errors.New("--csr picks the request of one cluster: name only that one in --clusters")
			}
			return t.onHub(cmd, o.timeout, o.run)
		},
	}
	o.bind(cmd)
	o.clusters.bind(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&o.Wait, "wait", false,
		"wait for the request, and then until the cluster has joined and is available")
	flags.BoolVar(&o.Replace, "replace", false, "take the name from the agent that holds it, for good")
	flags.StringVar(&o.CSR, "csr", "", "the request to approve, where several ask for the name")
	flags.DurationVar(&o.SignTimeout, "sign-timeout", accept.DefaultSignTimeout,
		"how long the hub may take to sign an approved request")
	return cmd
}

func (o *acceptOptions) run(ctx context.Context, c call) error {
	o.Clusters, o.DryRun = o.clusters, o.dryRun
	o.Progress = func(cluster, step string) { c.progress(cluster)(step) }
	o.Answered = func(result accept.Result) {
		o.printDenied(c, result.Denied)
		for _, csr := range result.Approved {
			c.sayf("%s: CSR %s %s", result.Cluster, accept.CSRName(csr), o.did("approved"))
		}
	}
	session, err := accept.Start(ctx, c.client, o.Options)
	if err != nil {
		return err
	}
	defer session.Stop()
	return o.clusters.each(c, func(name string) error {
		result, err := session.Accept(ctx, name)
		for _, warning := range result.Warnings {
			c.notef("%s: %s", name, warning)
		}
		if err != nil {
			return err
		}
		c.sayf("%s: %s", name, o.did("accepted"))
		if !o.Wait || o.dryRun {
			return nil
		}
		if err := session.WaitAvailable(ctx, result); err != nil {
			return err
		}
		c.sayf("%s: joined and available", name)
		return nil
	})
}
