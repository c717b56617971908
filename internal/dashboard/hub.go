package dashboard

import (
	"context"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/spokelet/spokelet/internal/membership/accept"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

// Hub carries out the page's actions on a real hub, with the user's credentials.
type Hub struct{ Client *kube.Client }

// Inspect reads the details of one cluster.
func (h Hub) Inspect(ctx context.Context, cluster, work string) (*Inspection, error) {
	return Inspect(ctx, h.Client, cluster, work)
}

// Accept approves the request that the page showed, and accepts its cluster. It never replaces a holder.
func (h Hub) Accept(ctx context.Context, shown Shown) (string, error) {
	result, err := h.accept(ctx, shown)
	did := describeDenied(result.Denied)
	for _, csr := range result.Approved {
		did = append(did, fmt.Sprintf("%s: CSR %s approved", shown.Cluster, accept.CSRName(csr)))
	}
	for _, warning := range result.Warnings {
		did = append(did, shown.Cluster+": "+warning)
	}
	if err == nil {
		did = append(did, shown.Cluster+": accepted")
	}
	return strings.Join(did, "\n"), explain.Hub(h.Client.Host(), err)
}

func (h Hub) accept(ctx context.Context, shown Shown) (accept.Result, error) {
	if err := h.checkStillPending(ctx, shown); err != nil {
		return accept.Result{}, err
	}
	session, err := accept.Start(ctx, h.Client, accept.Options{
		Clusters: []string{shown.Cluster}, CSR: shown.CSR, Only: shown.isPending, SignTimeout: accept.DefaultSignTimeout,
	})
	if err != nil {
		return accept.Result{}, err
	}
	defer session.Stop()
	return session.Accept(ctx, shown.Cluster)
}

// Deny denies the request that the page showed. Unlike `spokectl deny` it leaves the cluster accepted, because the
// request may come from someone who is trying to displace the holder.
func (h Hub) Deny(ctx context.Context, shown Shown) (string, error) {
	var denied []accept.DeniedCSR
	err := h.checkStillPending(ctx, shown)
	if err == nil {
		denied, err = accept.Denial{
			Selector: kube.Named(shown.CSR), Only: shown.isPending,
			Reason: accept.ReasonOperatorDenied, Message: "Denied in spokectl dashboard.",
		}.Apply(ctx, h.Client)
	}
	return strings.Join(describeDenied(denied), "\n"), explain.Hub(h.Client.Host(), err)
}

func describeDenied(csrs []accept.DeniedCSR) (lines []string) {
	for _, csr := range csrs {
		lines = append(lines, fmt.Sprintf("%s: CSR %s denied", csr.Cluster, accept.CSRName(csr.Name)))
	}
	return lines
}

func (h Hub) checkStillPending(ctx context.Context, shown Shown) error {
	csr, err := kube.CSRs.On(h.Client).Get(ctx, shown.CSR)
	if explain.Absent(err) || err == nil && !shown.isPending(csr) {
		return fmt.Errorf("the request %s has been answered or has changed since it was shown, so nothing was done",
			accept.CSRName(shown.CSR))
	}
	return err
}

// isPending reports whether a CSR is unanswered, and still has the key and the agent name that the page showed.
func (s Shown) isPending(csr *certificatesv1.CertificateSigningRequest) bool {
	request, err := auth.ParseRequest(csr)
	return err == nil && auth.Verdict(csr) == nil && Show(request) == s
}
