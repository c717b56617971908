package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/dashboard"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/auth"
)

func dashboardCommand(t *target) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use: "dashboard", Short: "Serve a live page of the fleet to this machine's browser", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var hub call
			err := t.onHub(cmd, 30*time.Second, func(ctx context.Context, c call) error {
				hub = c
				// No cluster may have this name, so it only tries the hub and the right.
				_, err := kube.Metadata(kube.ManagedClusters).On(c.client).List(ctx, kube.Named("default"))
				if apierrors.IsForbidden(err) {
					return fmt.Errorf("the dashboard takes the rights to list and watch managedclusters: ask for them, or check that --context selects the hub: %w", err)
				}
				return err
			})
			if err != nil {
				return err
			}
			ctx, fleet := cmd.Context(), dashboard.NewFleet(hub.client.URL("/").Host)
			server, err := dashboard.Listen(ctx, port, fleet, desk{hub.client})
			if err != nil {
				return err
			}
			defer reconcile.Start(ctx, fleet.Watches(hub.client)...)()
			// No browser is started, since other users could read the secret in its arguments.
			hub.notef("Open this address, and keep it to yourself: it acts with your credentials. Ctrl-C stops the dashboard.")
			hub.sayf("%s", server.URL())
			return server.Serve(ctx)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the port on 127.0.0.1 (default: any that is free)")
	return cmd
}

// desk does for the page what the commands do for the terminal.
type desk struct{ client *kube.Client }

func (d desk) Inspect(ctx context.Context, cluster, work string) (*dashboard.Inspection, error) {
	return dashboard.Inspect(ctx, d.client, cluster, work)
}

// Accept is `accept --csr`, which without --replace takes the name from nobody.
func (d desk) Accept(ctx context.Context, shown dashboard.Shown) (string, error) {
	return d.answer(ctx, shown, func(c call) error {
		o := acceptOptions{clusters: clusterNames{shown.Cluster}, csr: shown.CSR, signTimeout: 15 * time.Second}
		o.only = func(csr *certificatesv1.CertificateSigningRequest) bool { return waitsAsShown(csr, shown) }
		return o.run(ctx, c)
	})
}

// Deny is the part of `deny` that answers requests. The rest would cut off
// the name's holder, whom the request may be trying to displace.
func (d desk) Deny(ctx context.Context, shown dashboard.Shown) (string, error) {
	return d.answer(ctx, shown, func(c call) error {
		return new(writeFlags).denyRequests(ctx, c, kube.Named(shown.CSR), "OperatorDenied", "Denied in spokectl dashboard.",
			func(csr *certificatesv1.CertificateSigningRequest) bool { return waitsAsShown(csr, shown) })
	})
}

// answer returns what the command would have printed.
func (d desk) answer(ctx context.Context, shown dashboard.Shown, do func(call) error) (string, error) {
	csr, err := kube.CSRs.On(d.client).Get(ctx, shown.CSR)
	if absent(err) || err == nil && !waitsAsShown(csr, shown) {
		err = fmt.Errorf("the request %s has been answered or has changed since it was shown, so nothing was done", csrName(shown.CSR))
	}
	var said strings.Builder
	if err == nil {
		err = do(call{printer: &printer{out: &said, err: &said}, client: d.client})
	}
	return strings.TrimSpace(said.String()), explain.Hub(d.client.Host(), err)
}

func waitsAsShown(csr *certificatesv1.CertificateSigningRequest, shown dashboard.Shown) bool {
	request, err := auth.ParseRequest(csr)
	return err == nil && auth.Verdict(csr) == nil && dashboard.Show(request) == shown
}
