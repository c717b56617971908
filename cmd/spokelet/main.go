// Command spokelet is the agent that ties a Kubernetes cluster to a hub.
package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spokelet/spokelet/internal/platform/daemon"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/proxy"
	"github.com/spokelet/spokelet/pkg/proxy/tunnel"
	"github.com/spokelet/spokelet/pkg/registration"
	"github.com/spokelet/spokelet/pkg/work"
)

// runFunc runs a part of the agent until its context ends.
type runFunc = func(context.Context)

type options struct {
	daemon       daemon.Flags
	registration registration.Options
	work         work.Options
	proxy        proxy.Options
	hub          kube.ConfigFlags
	hubSecretDir string
	hubSecret    bool
	withProxy    bool
	// process has the name of the subcommand, and gains the features of each part that is set up.
	process registration.Process
}

func main() {
	var o options
	root := &cobra.Command{Use: "spokelet", Short: "Tie a Kubernetes cluster to a hub"}
	root.AddCommand(
		o.command("agent", ocm.AgentLock, "Register the cluster, apply its works and serve its proxy", o.agent,
			o.registrationFlags, o.workFlags, o.proxyFlags),
		o.command("registration", ocm.RegistrationLock, "Only register the cluster", o.registrationOnly, o.registrationFlags),
		o.command("work", ocm.WorkLock, "Only apply works, with a given hub credential",
			o.workOnly, o.workFlags, o.hubFlags, o.optionalProxyFlags),
		o.command("proxy", ocm.ProxyLock, "Only serve the proxy, with a given hub credential",
			o.proxyOnly, o.proxyFlags, o.hubFlags),
	)
	daemon.Main(root)
}

func (o *options) command(
	name, lease, short string, setup func(daemon.Env) (runFunc, error), binds ...func(*pflag.FlagSet),
) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.process.Name, o.registration.Namespace = name, o.work.Namespace
			if err := o.findName(cmd.Context()); err != nil {
				return err
			}
			o.registration.ClusterName = o.work.ClusterName
			return o.daemon.Run(cmd.Context(), func(env daemon.Env) (runFunc, error) {
				return env.Lead(o.work.Namespace, lease, setup)
			})
		},
	}
	flags := cmd.Flags()
	o.daemon.Bind(flags, "the managed cluster")
	flags.StringVar(&o.work.ClusterName, "cluster-name", "", "the cluster's name on the hub")
	flags.StringVar(&o.work.Namespace, "namespace", ocm.AgentNamespace, "namespace of the agent's Secrets")
	for _, bind := range binds {
		bind(flags)
	}
	return cmd
}

func (o *options) findName(ctx context.Context) error {
	if o.work.ClusterName == "" {
		if o.registration.ClientID == "" {
			return errors.New("--cluster-name is required")
		}
		local, err := o.daemon.Config.Client(kube.Options{})
		if err != nil {
			return err
		}
		defer local.Reconnect()
		if o.work.ClusterName, err = registration.FindName(ctx, local, o.registration); err != nil {
			return err
		}
	}
	return auth.ValidateClusterName(o.work.ClusterName)
}

func (o *options) registrationFlags(flags *pflag.FlagSet) {
	r := &o.registration
	flags.StringVar(&r.BootstrapKubeconfig, "bootstrap-kubeconfig", "",
		"kubeconfig file with a join token (default: Secret "+ocm.BootstrapSecret+")")
	flags.StringVar(&r.ClientID, "client-id", "",
		"become the cluster that the hub has under this id, which makes --cluster-name optional")
	flags.DurationVar(&r.FailoverAfter, "hub-failover-after", registration.DefaultFailoverAfter,
		"try the hub's next address once it has been out of reach for this long")
	flags.StringSliceVar(&r.ClusterURLs, "cluster-url", nil, "address of this cluster's API server, to show on the hub")
	flags.DurationVar(&r.CertificateLifetime, "cert-lifetime", 0,
		"lifetime to ask for the client certificate (default: the hub's)")
	flags.DurationVar(&r.RenewAfter, "cert-renew-after", 0,
		"renew the certificate after this long, if that is before 70-80% of its life")
}

func (o *options) workFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.work.AgentID, "agent-id", "", "marks this agent's AppliedManifestWorks (default: its namespace)")
	flags.DurationVar(&o.work.EvictionGracePeriod, "eviction-grace-period", 0,
		"remove the objects of a work that has vanished after this long (default: never)")
}

func (o *options) proxyFlags(flags *pflag.FlagSet) {
	p := &o.proxy
	flags.BoolVar(&p.Tunnel, "tunnel", true, "keep a tunnel open to the hub's gateway")
	flags.DurationVar(&p.KeepAlive, "tunnel-keepalive", tunnel.DefaultKeepAlive,
		"time between the tunnel's pings, and the time that each may take")
	flags.IntVar(&p.MaxStreams, "max-streams", proxy.DefaultMaxStreams, "most requests that the proxy serves at once")
	flags.StringVar(&p.Addr, "proxy-addr", "",
		"also serve the proxy on this TLS port, such as :8443 (default: not served)")
	flags.StringVar(&p.Advertise, "proxy-advertise", "",
		"IP address and port at which the hub can reach the TLS port (default: --proxy-addr)")
	flags.StringVar(&p.CertFile, "proxy-cert-file", "",
		"certificate that the TLS port presents to all but the hub (default: the one from the hub)")
	flags.StringVar(&p.KeyFile, "proxy-key-file", "", "key of --proxy-cert-file")
}

func (o *options) optionalProxyFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.withProxy, "proxy", false, "also serve the proxy")
	o.proxyFlags(flags)
}

func (o *options) hubFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.hub.Kubeconfig, "hub-kubeconfig", "", "kubeconfig file of the hub")
	flags.BoolVar(&o.hubSecret, "hub-secret", false,
		"instead, wait for and follow Secret "+ocm.HubSecret+" in --namespace")
	flags.StringVar(&o.hubSecretDir, "hub-secret-dir", "", "instead, follow that Secret where it is mounted")
}
