package accept

import (
	"context"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

// ReasonOperatorDenied is the reason on a CSR that an operator has denied.
const ReasonOperatorDenied = "OperatorDenied"

// DeniedCSR is a CSR that was denied, and the cluster that it was for.
type DeniedCSR struct{ Cluster, Name string }

// DenyResult is what Deny did.
type DenyResult struct {
	// ClusterDenied is true once the cluster is no longer accepted.
	ClusterDenied bool
	CSRs          []DeniedCSR
}

// Deny withdraws a cluster's rights, and denies its unanswered CSRs. The holder keeps the name, so accepting the
// cluster again gives it its rights back.
func Deny(ctx context.Context, hub *kube.Client, name string, dryRun bool) (result DenyResult, err error) {
	cluster, err := GetCluster(ctx, hub, name)
	if err == nil && !dryRun {
		err = setAccepted(ctx, hub, cluster, false)
	}
	if err != nil {
		return result, err
	}
	result.ClusterDenied = true
	result.CSRs, err = Denial{
		Selector: auth.CSRsOf(name), Reason: ReasonOperatorDenied, Message: "Denied with spokectl deny.", DryRun: dryRun,
	}.Apply(ctx, hub)
	return result, err
}

// Denial denies some unanswered CSRs. It changes no cluster, so it never cuts off a holder.
type Denial struct {
	Selector kube.Selector
	// Only, if set, limits the denial to the selected CSRs of which it is true.
	Only func(*certificatesv1.CertificateSigningRequest) bool
	// Reason and Message go into the CSR's Denied condition, where the agent reads them.
	Reason, Message string
	DryRun          bool
}

// Apply denies the CSRs, and returns those that it denied.
func (d Denial) Apply(ctx context.Context, hub *kube.Client) (denied []DeniedCSR, err error) {
	api := kube.CSRs.On(hub)
	csrs, err := api.List(ctx, d.Selector)
	if err != nil {
		return nil, fmt.Errorf("list its requests: %w", err)
	}
	for _, csr := range csrs {
		if auth.Verdict(csr) != nil || d.Only != nil && !d.Only(csr) {
			continue
		}
		if !d.DryRun {
			answered := auth.WithVerdict(csr, certificatesv1.CertificateDenied, d.Reason, d.Message)
			if _, err := api.Update(ctx, answered, "approval"); err != nil {
				return denied, fmt.Errorf("deny CSR %s: %w", CSRName(csr.Name), err)
			}
		}
		denied = append(denied, DeniedCSR{Cluster: csr.Labels[clusterv1.ClusterNameLabelKey], Name: csr.Name})
	}
	return denied, nil
}
