package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/install"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

const verifyTimeout = 10 * time.Second

var klusterlets = kube.Type[*metav1.PartialObjectMetadata]{
	Group: "operator.open-cluster-management.io", Version: "v1", Kind: "Klusterlet", Resource: "klusterlets", MetadataOnly: true,
}

type joinOptions struct {
	installFlags
	hub            install.Bootstrap
	clusterName    string
	caData, caFile string
	wait           bool
}

func joinCommand(t *target) *cobra.Command {
	var o joinOptions
	cmd := &cobra.Command{
		Use: "join", Short: "Install the agent on a cluster, which then asks to join the hub", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			hub, err := verifyHub(cmd.Context(), o.hub, o.clusterName)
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
	o.bind(cmd, "spokelet")
	flags := cmd.Flags()
	flags.StringVar(&o.hub.Server, "hub-apiserver", "", "the hub's address, as https://HOST[:PORT]")
	flags.StringVar(&o.hub.Token, "hub-token", "", "join token, from spokectl get token")
	flags.StringVar(&o.clusterName, "cluster-name", "", "this cluster's name on the hub")
	flags.StringVar(&o.caData, "ca-data", "", "the hub's CA, as base64 of PEM (default: the system's roots)")
	flags.StringVar(&o.caFile, "ca-file", "", "the hub's CA, as a PEM file")
	flags.BoolVar(&o.wait, "wait", false, "wait until the agent's request is on the hub")
	requireFlags(cmd, "hub-apiserver", "hub-token", "cluster-name")
	cmd.MarkFlagsMutuallyExclusive("ca-data", "ca-file")
	return cmd
}

// complete checks the flags, and reads the CA that they name.
func (o *joinOptions) complete() (err error) {
	if err := auth.ValidateClusterName(o.clusterName); err != nil {
		return err
	}
	if err := diagnose.HubURL(o.hub.Server); err != nil {
		return err
	}
	words := strings.Fields(o.hub.Token)
	if len(words) != 1 {
		return errors.New("--hub-token must be one token: `spokectl get token -o token` prints one")
	}
	o.hub.Token = words[0]
	if err := o.checkPods(); err != nil {
		return err
	}
	switch {
	case o.caFile != "":
		o.hub.CA, err = readCA(o.caFile)
	case o.caData != "":
		if o.hub.CA, err = base64.StdEncoding.DecodeString(o.caData); err != nil {
			return errors.New("--ca-data is not base64: copy the whole command that `spokectl get token` prints")
		}
		o.hub.CA, err = certificatesOf(o.hub.CA, "--ca-data")
	}
	return err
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
		return nil, diagnose.Bootstrap(hub.Server, err)
	}
	return client, nil
}

// absent reports whether err says that an object of a known resource does not exist.
func absent(err error) bool { return apierrors.IsNotFound(err) && !diagnose.Unserved(err) }

func (o *joinOptions) run(ctx context.Context, c call, hub *kube.Client, release *install.Release) error {
	c.sayf("The hub at %s is verified, and takes the token.", o.hub.Server)
	switch stock, err := klusterlets.On(c.client).List(ctx, kube.Selector{}); {
	case len(stock) > 0:
		return fmt.Errorf("this cluster runs the stock OCM agent (Klusterlet %s), whose Secrets a second agent would overwrite: remove it first", stock[0].Name)
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("reach the cluster that is to join: %w", err)
	}
	if err := o.install(ctx, c, release); err != nil || o.dryRun {
		return err
	}
	c.sayf("The agent is installed on %s.", c.client.Host())
	if o.pods.External {
		c.sayf("Run `spokelet agent --cluster-name %s` against it.", o.clusterName)
	}
	if o.wait {
		state, err := o.awaitRequest(ctx, c, hub)
		if err != nil {
			return err
		}
		c.sayf("%s", state.summary)
		if state.accepted {
			return nil
		}
	}
	c.sayf("To accept the cluster, run this against the hub:\n\nspokectl accept --clusters %s", o.clusterName)
	return nil
}
