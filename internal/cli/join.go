package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const verifyTimeout = 10 * time.Second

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
			hub, err := o.verify(cmd)
			if err != nil {
				return err
			}
			release, err := install.Agent(cmd.Context(), install.AgentValues{Pods: o.pods, ClusterName: o.clusterName, Hub: o.hub})
			if err != nil {
				return err
			}
			if o.output != "" {
				return printYAML(cmd.OutOrStdout(), release.Objects...)
			}
			return t.onCluster(cmd, o.timeout, func(ctx context.Context, c call) error { return o.run(ctx, c, hub, release) })
		},
	}
	o.installFlags.bind(cmd, "spokelet")
	flags := cmd.Flags()
	o.hubFlags.bind(cmd)
	flags.StringVar(&o.clusterName, "cluster-name", "", "this cluster's name on the hub")
	flags.StringVar(&o.clientID, "client-id", "", "become the cluster that the hub has under this id, which makes --cluster-name optional")
	flags.BoolVar(&o.wait, "wait", false, "wait until the agent's request is on the hub")
	flags.BoolVar(&o.waitAccepted, "wait-accepted", false, "wait until the cluster is accepted and its request approved")
	flags.BoolVar(&o.takeover, "takeover", false, "replace the cluster's stock klusterlet, and keep its name, certificate and workloads")
	return cmd
}

// complete checks the flags, and reads the CAs that they name.
func (o *joinOptions) complete() (err error) {
	if len(o.servers) == 0 || len(o.tokens) == 0 {
		return errors.New("--hub-apiserver and --hub-token are required: `spokectl get token`, on the hub, prints the whole command")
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

// verify checks the first address, and finds the name that goes with a client
// id. The other addresses may be for a hub that does not exist yet.
func (o *joinOptions) verify(cmd *cobra.Command) (*kube.Client, error) {
	hub, err := verifyHub(cmd.Context(), o.hub, cmp.Or(o.clusterName, "unnamed"))
	if err != nil || o.clientID == "" {
		return hub, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), verifyTimeout)
	defer cancel()
	name, err := auth.ClusterFor(ctx, hub, o.clientID)
	if err == nil && o.clusterName != "" && o.clusterName != name {
		err = fmt.Errorf("the hub has this client id under the name %s, not %s: leave out --cluster-name", name, o.clusterName)
	}
	o.clusterName = name
	return hub, err
}

// verifyHub proves address, CA, token and CRDs with one request. The token is
// sent only once TLS has verified the server.
func verifyHub(ctx context.Context, hub install.Bootstrap, cluster string) (*kube.Client, error) {
	client, err := kube.New(&rest.Config{Host: hub.Server, BearerToken: hub.Token, TLSClientConfig: rest.TLSClientConfig{CAData: hub.CA}}, kube.Options{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	if _, err := kube.ManagedClusters.On(client).Get(ctx, cluster); err != nil && !absent(err) {
		return nil, explain.Bootstrap(hub.Server, err)
	}
	return client, nil
}

// absent reports whether err says that an object of a known resource does not exist.
func absent(err error) bool { return apierrors.IsNotFound(err) && !explain.Unserved(err) }

func (o *joinOptions) run(ctx context.Context, c call, hub *kube.Client, release *install.Release) error {
	c.sayf("The hub at %s is verified, and takes the token.", o.hub.Server)
	switch stock, err := kube.Klusterlets.On(c.client).List(ctx, kube.Selector{}); {
	case len(stock) > 0:
		return fmt.Errorf("this cluster runs the stock OCM agent (Klusterlet %s), whose Secrets a second agent would overwrite: `spokectl join --takeover` replaces it", stock[0].Name)
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("reach the cluster that is to join: %w", err)
	}
	if err := o.install(ctx, c, release); err != nil || o.dryRun {
		return err
	}
	if err := o.allowRejoin(ctx, c); err != nil {
		return err
	}
	c.sayf("The agent is installed on %s.", c.client.Host())
	if o.pods.External {
		c.sayf("Run `spokelet agent --cluster-name %s` against it.", o.clusterName)
	}
	if o.wait || o.waitAccepted {
		state, err := o.awaitRequest(ctx, c, hub)
		if err != nil {
			return err
		}
		c.sayf("%s", state.summary)
		if state.accepted {
			return nil
		}
	}
	c.sayf("Unless its token or client id accepts the cluster, run this against the hub:\n\nspokectl accept --clusters %s", o.clusterName)
	return nil
}

// allowRejoin lets an agent that has begun to leave, or that the hub refuses, use a token that it has used before.
func (o *joinOptions) allowRejoin(ctx context.Context, c call) error {
	secrets := kube.Secrets.On(c.client).In(ocm.AgentNamespace)
	issued, err := secrets.Get(ctx, ocm.HubSecret)
	if err == nil && (issued.Annotations[v1alpha1.AnnotationLeaving] != "" || o.hubRefuses(ctx, issued)) {
		cleared := map[string]string{v1alpha1.AnnotationBootstrap: "", v1alpha1.AnnotationLeaving: ""}
		_, err = secrets.Patch(ctx, ocm.HubSecret, types.MergePatchType, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: cleared}})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("check the agent's earlier certificate: %w", err)
	}
	return nil
}
