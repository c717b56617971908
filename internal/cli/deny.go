package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spokelet/spokelet/internal/membership/accept"
)

type denyOptions struct {
	writeFlags
	clusters clusterNames
}

func denyCommand(t *target) *cobra.Command {
	var o denyOptions
	cmd := &cobra.Command{
		Use: "deny --clusters NAME,...", Args: noArgs,
		Short: "Withdraw the rights of clusters, and deny their requests; workloads stay",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.clusters.complete(); err != nil {
				return err
			}
			return t.onHub(cmd, o.timeout, func(ctx context.Context, c call) error {
				return o.clusters.each(c, func(name string) error { return o.deny(ctx, c, name) })
			})
		},
	}
	o.bind(cmd)
	o.clusters.bind(cmd)
	return cmd
}

func (o *denyOptions) deny(ctx context.Context, c call, name string) error {
	result, err := accept.Deny(ctx, c.client, name, o.dryRun)
	if result.ClusterDenied {
		c.sayf("%s: %s", name, o.did("denied"))
	}
	o.printDenied(c, result.CSRs)
	return err
}

func (f *writeFlags) printDenied(c call, csrs []accept.DeniedCSR) {
	for _, csr := range csrs {
		c.sayf("%s: CSR %s %s", csr.Cluster, accept.CSRName(csr.Name), f.did("denied"))
	}
}
