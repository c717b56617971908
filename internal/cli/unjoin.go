package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spokelet/spokelet/internal/membership/takeover"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/registration"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/unjoin"
)

type unjoinOptions struct {
	writeFlags
	namespace string
	yes       bool
	localOnly bool
	cleanup   unjoin.Cleanup
}

func unjoinCommand(t *target) *cobra.Command {
	var o unjoinOptions
	cmd := &cobra.Command{
		Use: "unjoin", Short: "On a managed cluster, leave the hub and remove the agent; workloads stay", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(validation.IsDNS1123Label(o.namespace)) > 0 {
				return fmt.Errorf("--namespace %q is not the name of a namespace", o.namespace)
			}
			o.cleanup.AgentID = cmp.Or(o.cleanup.AgentID, o.namespace)
			if err := t.onCluster(cmd, o.timeout, o.preview); err != nil || o.dryRun {
				return err
			}
			if err := confirm(cmd, o.yes); err != nil {
				return err
			}
			return t.onCluster(cmd, o.timeout, func(ctx context.Context, c call) error {
				if err := o.run(ctx, c); err != nil {
					return fmt.Errorf("%w\nRun this again to carry on; without --purge, what remains stays", err)
				}
				return nil
			})
		},
	}
	o.bind(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&o.cleanup.Purge, "purge", false, "also delete the objects that works created and do not orphan")
	flags.BoolVar(&o.localOnly, "local-only", false,
		"leave the cluster registered on the hub, as you must on a copy of another cluster")
	flags.BoolVarP(&o.yes, "yes", "y", false, "go ahead without asking")
	flags.StringVar(&o.namespace, "namespace", ocm.AgentNamespace, "namespace of the agent's Secrets")
	flags.StringVar(&o.cleanup.AgentID, "agent-id", "", "the agent's --agent-id, if it was given one")
	return cmd
}

// credential returns nil if the agent has none that is of use.
func (o *unjoinOptions) credential(ctx context.Context, c call) (*registration.AgentCredential, error) {
	secret, err := kube.Secrets.On(c.client).In(o.namespace).Get(ctx, ocm.HubSecret)
	if err != nil {
		if apierrors.IsNotFound(err) {
			err = nil
		}
		return nil, err
	}
	credential, _ := registration.ReadAgentCredential(secret) // a broken Secret must not keep a cluster from leaving
	if credential != nil {
		o.cleanup.HubHash = inventory.HubHash(credential.Hub.Host())
	}
	return credential, nil
}

// preview says what will happen, and changes nothing.
func (o *unjoinOptions) preview(ctx context.Context, c call) error {
	stock, err := takeover.Klusterlets(ctx, c.client)
	if err != nil {
		return err
	}
	for _, k := range stock {
		if takeover.NamespaceOf(k) == o.namespace {
			return fmt.Errorf("this cluster runs the stock OCM agent (Klusterlet %s): use `clusteradm unjoin`, or `spokectl join --takeover` first", k.Name)
		}
	}
	inventories, err := kube.AppliedManifestWorks.On(c.client).List(ctx, kube.Selector{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%s has never had an agent: unjoin acts on a managed cluster, so check --kubeconfig and --context", c.client.Host())
	} else if err != nil {
		return fmt.Errorf("list the works of %s: %w", c.client.Host(), err)
	}
	credential, err := o.credential(ctx, c)
	if err != nil {
		return fmt.Errorf("read the agent's credential: %w", err)
	}
	// Telling the hub would detach the other cluster too. This is asked first,
	// because the hub stops reporting the clone soon after this agent has stopped.
	if credential != nil && !o.localOnly && reportedAsCloned(ctx, credential) {
		return fmt.Errorf("%s, and leaving the hub would detach both clusters: %s",
			v1alpha1.ClonedProblem, v1alpha1.ClonedFix)
	}
	switch {
	case credential == nil:
		c.sayf("%s has no certificate of a hub in namespace %s. What is left of an agent will be removed.", c.client.Host(), o.namespace)
	case o.localOnly:
		c.sayf("The agent of %s will be removed. The hub will keep cluster %s.", c.client.Host(), credential.Cluster)
	default:
		c.sayf("Cluster %s (%s) will leave the hub at %s, and its agent will be removed.", credential.Cluster, c.client.Host(), printable(credential.Hub.Host()))
	}
	counts := o.cleanup.Preview(inventories)
	if others := len(inventories) - len(counts); others > 0 {
		c.notef("Left alone: %d works under another agent ID than %q. If they are this agent's, pass its --agent-id.", others, o.cleanup.AgentID)
	}
	if len(counts) == 0 {
		c.sayf("It holds no work.")
		return nil
	}
	var rows [][]string
	for _, count := range counts {
		rows = append(rows, []string{count.Work, strconv.Itoa(count.Stay), strconv.Itoa(count.Deleted)})
	}
	return c.table([]string{"WORK", "OBJECTS THAT STAY", "OBJECTS DELETED"}, rows)
}

// run keeps the hub Secret to the end, so that a second run can still tell the hub.
func (o *unjoinOptions) run(ctx context.Context, c call) error {
	if err := o.stopAgent(ctx, c); err != nil {
		return fmt.Errorf("stop the agent: %w", err)
	}
	credential, err := o.credential(ctx, c)
	if err != nil {
		return fmt.Errorf("read the agent's credential: %w", err)
	}
	if !o.localOnly {
		c.sayf("%s", printable(tellHub(ctx, credential)))
	}
	left, err := o.cleanup.Run(ctx, c.client)
	if err != nil {
		return fmt.Errorf("let go of the delivered objects: %w", err)
	}
	inventories, err := kube.AppliedManifestWorks.On(c.client).List(ctx, kube.Selector{})
	if err != nil {
		return fmt.Errorf("list the works of %s: %w", c.client.Host(), err)
	}
	if back := o.cleanup.Preview(inventories); len(back) > 0 {
		return fmt.Errorf("work %q is back, so an agent is still running: stop it", back[0].Work)
	}
	if err := o.removeState(ctx, c.client); err != nil {
		return fmt.Errorf("remove the agent's Secrets and Leases: %w", err)
	}
	c.sayf("The agent is removed. Left on the cluster:")
	for _, name := range append(left, "namespaces "+o.namespace, "the CRDs of AppliedManifestWorks and ClusterClaims") {
		c.sayf("  %s", printable(name))
	}
	return nil
}
