package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/internal/membership/join"
	"github.com/spokelet/spokelet/pkg/auth"
)

type joinOptions struct {
	installFlags
	hubFlags
	hub                install.Bootstrap
	clusterName        string
	wait, waitAccepted bool
	takeover           bool
}

func joinCommand(t *target) *cobra.Command {
	var o joinOptions
	cmd := &cobra.Command{
		Use: "join", Short: "Install the agent on a cluster, which then asks to join the hub", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.takeover {
				return o.replaceStock(cmd, t)
			}
			if err := o.complete(); err != nil {
				return err
			}
			j, err := join.Prepare(cmd.Context(), o.hub, o.clusterName)
			if err != nil {
				return err
			}
			values := install.AgentValues{Pods: o.pods, ClusterName: j.ClusterName, Hub: o.hub}
			release, err := install.Agent(cmd.Context(), values)
			if err != nil {
				return err
			}
			if o.output != "" {
				return printYAML(cmd.OutOrStdout(), release.Objects...)
			}
			return t.onCluster(cmd, o.timeout, func(ctx context.Context, c call) error { return o.run(ctx, c, j, release) })
		},
	}
	o.installFlags.bind(cmd, "spokelet")
	flags := cmd.Flags()
	o.hubFlags.bind(cmd)
	flags.StringVar(&o.clusterName, "cluster-name", "", "this cluster's name on the hub")
	flags.StringVar(&o.clientID, "client-id", "",
		"become the cluster that the hub has under this id, which makes --cluster-name optional")
	flags.BoolVar(&o.wait, "wait", false, "wait until the agent's request is on the hub")
	flags.BoolVar(&o.waitAccepted, "wait-accepted", false, "wait until the cluster is accepted and its request approved")
	flags.BoolVar(&o.takeover, "takeover", false,
		"replace the cluster's stock klusterlet, and keep its name, certificate and workloads")
	return cmd
}

// complete checks the flags, and reads the CAs that they name.
func (o *joinOptions) complete() (err error) {
	if len(o.servers) == 0 || len(o.tokens) == 0 {
		return errors.New("--hub-apiserver and --hub-token are required: `spokectl get token`, on the hub, " +
			"prints the whole command")
	}
	if o.clusterName == "" && o.clientID == "" {
		return errors.New("give the cluster's name with --cluster-name, or its --client-id")
	} else if o.clusterName != "" {
		if err := auth.ValidateClusterName(o.clusterName); err != nil {
			return err
		}
	}
	if o.hub, err = o.bootstrap(); err != nil {
		return err
	}
	return o.checkPods()
}

func (o *joinOptions) run(ctx context.Context, c call, j *join.Join, release *install.Release) error {
	c.sayf("The hub at %s is verified, and takes the token.", o.hub.Server)
	if err := join.CheckCluster(ctx, c.client); err != nil {
		return err
	}
	if err := o.install(ctx, c, release); err != nil || o.dryRun {
		return err
	}
	if err := j.AllowRejoin(ctx, c.client); err != nil {
		return err
	}
	c.sayf("The agent is installed on %s.", c.client.Host())
	if o.pods.External {
		c.sayf("Run `spokelet agent --cluster-name %s` against it.", j.ClusterName)
	}
	if o.wait || o.waitAccepted {
		status, err := j.Await(ctx, c.client, o.waitAccepted, c.progress(j.ClusterName))
		if err != nil {
			return err
		}
		c.sayf("%s", describeJoin(status))
		if status.Accepted {
			return nil
		}
	}
	c.sayf("Unless its token or client id accepts the cluster, "+
		"run this against the hub:\n\nspokectl accept --clusters %s", j.ClusterName)
	return nil
}

func describeJoin(status join.Status) string {
	switch status.Stage {
	case join.CSRPending:
		return fmt.Sprintf("The agent's request is on the hub: CSR %s, key %s.", csrName(status.CSR), status.Key)
	case join.CSRApproved:
		return fmt.Sprintf("The agent's request, CSR %s, is approved.", csrName(status.CSR))
	default:
		return "The agent has its certificate."
	}
}
