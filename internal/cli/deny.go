package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

type denyOptions struct {
	writeFlags
	clusters clusterNames
}

func denyCommand(t *target) *cobra.Command {
	var o denyOptions
	cmd := &cobra.Command{
		Use: "deny --clusters NAME,...", Short: "Withdraw the rights of clusters, and deny their requests; workloads stay", Args: noArgs,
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
	cluster, err := getCluster(ctx, c, name)
	if err != nil {
		return err
	}
	if !o.dryRun {
		if err := setAccepted(ctx, c, cluster, false); err != nil {
			return err
		}
	}
	c.sayf("%s: %s", name, o.did("denied"))
	return o.denyRequests(ctx, c, requestsOf(name), "OperatorDenied", "Denied with spokectl deny.", func(*certificatesv1.CertificateSigningRequest) bool { return true })
}

// denyRequests denies the selected CSRs that match and have no verdict.
func (f *writeFlags) denyRequests(ctx context.Context, c call, selector kube.Selector, reason, message string, match func(*certificatesv1.CertificateSigningRequest) bool) error {
	api := kube.CSRs.On(c.client)
	csrs, err := api.List(ctx, selector)
	if err != nil {
		return fmt.Errorf("list its requests: %w", err)
	}
	for _, csr := range csrs {
		if auth.Verdict(csr) != nil || !match(csr) {
			continue
		}
		if !f.dryRun {
			if _, err := api.Update(ctx, auth.WithVerdict(csr, certificatesv1.CertificateDenied, reason, message), "approval"); err != nil {
				return fmt.Errorf("deny CSR %s: %w", csrName(csr.Name), err)
			}
		}
		c.sayf("%s: CSR %s %s", csr.Labels[clusterv1.ClusterNameLabelKey], csrName(csr.Name), f.did("denied"))
	}
	return nil
}
