package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/internal/membership/takeover"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/stock"
)

func (o *joinOptions) replaceStock(cmd *cobra.Command, t *target) error {
	for _, name := range []string{"hub-apiserver", "hub-token", "ca-data", "ca-file", "cluster-name", "client-id", "wait-accepted"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--takeover keeps the stock agent's hub, name and certificate: leave out --%s", name)
		}
	}
	return t.onCluster(cmd, o.timeout, func(ctx context.Context, c call) error {
		if err := takeOver(ctx, c, &o.installFlags); err != nil || !o.wait || o.dryRun {
			return err
		}
		return awaitTakeover(ctx, c)
	})
}

// takeOver replaces a cluster's stock klusterlet with our agent, under the same identity.
func takeOver(ctx context.Context, c call, flags *installFlags) error {
	if err := flags.checkPods(); err != nil {
		return err
	}
	stock, err := takeover.Find(ctx, c.client)
	if err != nil {
		return err
	}
	if k := stock.Klusterlet; k != nil && k.Spec.HubApiServerHostAlias != nil && !flags.pods.External {
		return fmt.Errorf("the Klusterlet %s finds its hub by hubApiServerHostAlias, which our pods lack: make the cluster's DNS resolve that name, and remove the field", k.Name)
	}
	cluster, server := stock.Credential.Cluster, stock.Credential.Hub.Host()
	release, err := install.Agent(ctx, install.AgentValues{Pods: flags.pods, ClusterName: cluster})
	if err != nil {
		return err
	}
	if flags.output != "" {
		return printYAML(c.out, release.Objects...)
	}
	if _, err := release.Plan(ctx, c.client); err != nil {
		return err
	}
	c.sayf("The hub at %s is verified, and takes the certificate of cluster %s.", printable(server), cluster)
	if k := stock.Klusterlet; k != nil && len(k.Spec.NodePlacement.NodeSelector)+len(k.Spec.NodePlacement.Tolerations) > 0 {
		c.notef("The Klusterlet's nodePlacement is not carried over: the chart's values for it are nodeSelector and tolerations.")
	}
	for _, step := range stock.Steps() {
		c.sayf("%s", flags.did(step.What))
		if flags.dryRun {
			continue
		}
		if err := step.Do(ctx); err != nil {
			return fmt.Errorf("%s: %w; run this again to carry on", step.What, err)
		}
	}
	if err := flags.install(ctx, c, release); err != nil || flags.dryRun {
		return err
	}
	c.sayf("The agent is installed on %s, and takes the workloads over in place.", c.client.Host())
	if flags.pods.External {
		c.sayf("Run `spokelet agent --cluster-name %s` against it.", cluster)
	}
	if stock.Klusterlet != nil {
		c.sayf("Left for the way back: the stock operator at zero replicas, the stock CRDs and roles, and ConfigMap %s/%s.", ocm.AgentNamespace, takeover.Backup)
	}
	return nil
}

// awaitTakeover waits until the agent has taken over each AppliedManifestWork.
func awaitTakeover(ctx context.Context, c call) error {
	found, err := takeover.Find(ctx, c.client)
	if err != nil {
		return err
	}
	credential := found.Credential
	w := newWatcher(ctx)
	defer w.stop()
	inventories := watch(w, kube.AppliedManifestWorks.On(c.client), kube.Selector{})
	if err := inventories.Wait(ctx); err != nil {
		return fmt.Errorf("list the works of %s: %w", c.client.Host(), err)
	}
	return w.until(ctx, c.progress(credential.Cluster), func() error {
		for _, stored := range inventories.List() {
			if stock.LeftFor(stored, inventory.HubHash(credential.Hub.Host())) {
				return notYet{step: "the agent has not taken over every work", advice: checkAgent}
			}
		}
		return nil
	})
}
