package screening

import (
	"cmp"
	"slices"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// How many CSRs one submitter may have. docs/registration.md states these limits.
const (
	// maxPerCertificate is below 10, because a stock agent stops renewing while 10 CSRs, from whomever and in
	// whatever state, carry its labels.
	maxPerCertificate = 8
	// maxPerAgent leaves room for a cluster with many add-ons.
	maxPerAgent = 1000
	// maxPerToken leaves room for a fleet that waits to be accepted.
	maxPerToken = 10000
)

// automatic has the reasons of the verdicts that a submitter can get from the hub as often as it likes.
var automatic = []string{
	v1alpha1.ReasonRenewal, v1alpha1.ReasonKeyProven,
	v1alpha1.ReasonIdentityRetired, v1alpha1.ReasonNotInvited, v1alpha1.ReasonInvalidRequest,
}

// limit divides one submitter's CSRs into those that stay and those that are too many.
//
// The newest stay. An agent whose CSR is deleted submits it again, so it gets through even if it shares its
// token with a flood. A denial would instead hold it up until someone deleted that CSR.
func limit(submitter string, csrs []*state.CSR) (kept, excess []*state.CSR) {
	room := maxPerToken
	if _, isAgent := auth.ParseUser(submitter); isAgent {
		room = maxPerAgent
	}
	// Creation times are whole seconds. Of two resource versions, the longer is the later.
	slices.SortFunc(csrs, func(a, b *state.CSR) int {
		if order := b.CreationTimestamp.Compare(a.CreationTimestamp.Time); order != 0 {
			return order
		}
		return cmp.Or(len(b.ResourceVersion)-len(a.ResourceVersion), cmp.Compare(b.ResourceVersion, a.ResourceVersion))
	})
	type certificate struct{ cluster, addOn, signer string }
	counts := map[certificate]int{}
	for _, csr := range csrs {
		key := certificate{csr.Labels[clusterv1.ClusterNameLabelKey], csr.Labels[ocm.LabelAddOn], csr.Spec.SignerName}
		switch {
		case decidesName(csr):
			kept = append(kept, csr)
		case room == 0 || counts[key] == maxPerCertificate:
			excess = append(excess, csr)
		default:
			kept = append(kept, csr)
			counts[key]++
			room--
		}
	}
	return kept, excess
}

// decidesName reports whether a CSR records a decision on who gets a cluster's name, by an operator or by the
// autoaccept controller. auth.Holder needs those CSRs, so they are never deleted.
func decidesName(csr *state.CSR) bool {
	verdict := auth.Verdict(&csr.CertificateSigningRequest)
	return csr.Request != nil && verdict != nil && !slices.Contains(automatic, verdict.Reason)
}
