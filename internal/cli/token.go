package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/install"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	// Kubernetes issues no shorter token.
	minTokenLife = 10 * time.Minute
	// namePlaceholder is no valid name, so it cannot be pasted by mistake.
	namePlaceholder = "NAME"
)

var tokenRequests = kube.Type[*authenticationv1.TokenRequest]{Version: "v1", Resource: "serviceaccounts"}

type tokenOptions struct {
	server, caFile, clusterName, output string
	life                                time.Duration
}

func tokenCommand(t *target) *cobra.Command {
	var o tokenOptions
	cmd := &cobra.Command{
		Use: "token", Short: "Print a join token, and the command that joins a cluster with it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.check(); err != nil {
				return err
			}
			return t.onHub(cmd, defaultTimeout, func(ctx context.Context, c call) error { return o.run(ctx, c, t) })
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.life, "duration", time.Hour, "how long the token works")
	flags.StringVar(&o.server, "hub-apiserver", "", "the hub's address as clusters reach it (default: the kubeconfig's)")
	flags.StringVar(&o.caFile, "ca-file", "", "PEM file of the CA for that address (default: the kubeconfig's)")
	flags.StringVar(&o.clusterName, "cluster-name", "", "cluster name to put in the join command")
	flags.StringVarP(&o.output, "output", "o", "", "token prints the token alone")
	return cmd
}

func (o tokenOptions) check() error {
	if o.life < minTokenLife {
		return fmt.Errorf("--duration %s is too short: Kubernetes issues tokens for %s or more", o.life, minTokenLife)
	}
	if o.clusterName != "" {
		if err := auth.ValidateClusterName(o.clusterName); err != nil {
			return err
		}
	}
	return checkOutput(o.output, "token")
}

func (o tokenOptions) run(ctx context.Context, c call, t *target) error {
	var hub install.Bootstrap
	if o.output == "" {
		config, err := t.Config()
		if err != nil {
			return err
		}
		if hub, err = o.address(config); err != nil {
			return err
		}
	}
	issued, err := tokenRequests.On(c.client).In(ocm.HubNamespace).CreateSubresource(ctx, ocm.BootstrapServiceAccount, "token",
		&authenticationv1.TokenRequest{
			TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenRequest"},
			Spec:     authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(o.life.Seconds()))},
		})
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%s is not a hub (it has no ServiceAccount %s/%s): run `spokectl init` on it, or check --kubeconfig and --context",
			c.client.Host(), ocm.HubNamespace, ocm.BootstrapServiceAccount)
	case err != nil:
		return fmt.Errorf("request a token: %w", err)
	case o.output != "":
		c.sayf("%s", issued.Status.Token)
		return nil
	}
	hub.Token = issued.Status.Token
	c.sayf("Token, valid until %s:\n\n%s\n", issued.Status.ExpirationTimestamp.UTC().Format(time.RFC3339), hub.Token)
	c.sayf("Run this against the cluster that is to join, with its name, and with --image IMAGE or --external:\n")
	c.sayf("spokectl %s", shellWords(joinArgs(hub, "--wait", "--cluster-name", cmp.Or(o.clusterName, namePlaceholder))...))
	return nil
}

// address returns where agents find the hub, and how they recognise it.
func (o tokenOptions) address(config *rest.Config) (hub install.Bootstrap, err error) {
	hub.Server = cmp.Or(o.server, config.Host)
	if err := diagnose.HubURL(hub.Server); err != nil {
		return hub, err
	}
	switch {
	case o.caFile != "":
		hub.CA, err = readCA(o.caFile)
	case config.Insecure:
		err = errors.New("the kubeconfig skips TLS verification, so it has no CA for the join command: pass the hub's CA with --ca-file")
	case len(config.CAData) > 0:
		hub.CA, err = certificatesOf(config.CAData, "the kubeconfig's CA")
	case config.CAFile != "":
		hub.CA, err = readCA(config.CAFile)
	}
	return hub, err
}

func joinArgs(hub install.Bootstrap, more ...string) []string {
	args := []string{"join", "--hub-apiserver", hub.Server, "--hub-token", hub.Token}
	if len(hub.CA) > 0 {
		args = append(args, "--ca-data", base64.StdEncoding.EncodeToString(hub.CA))
	}
	return append(args, more...)
}
