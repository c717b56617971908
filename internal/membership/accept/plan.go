package accept

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/pkg/auth"
)

// plan is what it takes to accept one cluster.
type plan struct {
	// approve has the requests of one applicant. It is empty if the holder is only accepted again.
	approve []auth.Request
	// unsigned has requests that were approved earlier, and still have no certificate.
	unsigned []auth.Request
	// reserve is true if the name goes to a new applicant, and so must be reserved first.
	reserve bool
	// replaces names whoever loses the name. It is empty if nobody does.
	replaces string
}

// makePlan decides what accepting a cluster takes. csrs are all CSRs with the cluster's label, so that it can say
// what is wrong with the malformed ones. It returns an await.NotYet if a request may still arrive.
func makePlan(name auth.Name, csrs []*certificatesv1.CertificateSigningRequest, options Options) (plan, error) {
	holding := auth.Holder(name)
	switch {
	case name.Cluster == nil:
		return plan{}, await.NotYet{
			Step:   "no cluster of this name has asked to join",
			Advice: "run `spokectl join` on it, and check that its agent runs",
		}
	case holding.ForNewAgent() == auth.Deleting:
		return plan{}, errors.New("it is being deleted: join again once it is gone")
	}

	notPicked := func(r auth.Request) bool { return options.CSR != "" && r.CSR.Name != options.CSR }
	if pending := slices.DeleteFunc(holding.Pending(), notPicked); len(pending) > 0 {
		return planApproval(name, holding, pending, options.Replace)
	}

	// There is nothing to approve. The holder can still be accepted again, as after `spokectl deny`.
	approved := slices.DeleteFunc(slices.Clone(name.Requests), func(r auth.Request) bool {
		return notPicked(r) || !r.IsApproved() || holding.IsRetired(r.User())
	})
	retiredUserAsks := slices.ContainsFunc(name.Requests, func(r auth.Request) bool {
		return auth.Verdict(r.CSR) == nil && !r.SubmittedByAgent() && holding.IsRetired(r.User())
	})
	// A stock hub records no holder, so there only Bound shows that the name has one.
	nobodyHolds := holding.User == "" && (name.Identity != nil || !holding.Bound)
	switch {
	case options.CSR != "" && len(approved) == 0:
		return plan{}, explainPickedCSR(holding, csrs, options.CSR)
	// In the last two cases the operator expects a new agent to get the name, so success would be misleading.
	case nobodyHolds, options.CSR == "" && (options.Replace || retiredUserAsks):
		return plan{}, explainNoRequest(holding, csrs)
	case slices.ContainsFunc(approved, auth.Request.IsSigned):
		return plan{}, nil
	}
	slices.SortFunc(approved, auth.ByAge)
	return plan{unsigned: approved}, nil
}

// planApproval decides whether the pending requests, of which there is at least one, are approved.
func planApproval(name auth.Name, holding auth.Holding, pending []auth.Request, replace bool) (plan, error) {
	first := pending[0]
	if slices.ContainsFunc(pending, func(r auth.Request) bool { return r.Applicant() != first.Applicant() }) {
		return plan{}, fmt.Errorf("different keys ask for this name; pick one with --csr NAME "+
			"(`spokectl join --wait` prints the cluster's own):%s", describe(pending))
	}
	availability, loser := holding.For(first), ""
	switch availability {
	case auth.Held:
		loser = cmp.Or(holding.User, "the agent that joined earlier")
	case auth.Reserved:
		loser = holding.ReservedFor.User
	}
	switch {
	case replace || !availability.NeedsReplace():
		return plan{approve: pending, reserve: availability != auth.Own, replaces: loser}, nil
	case availability == auth.HasEarlierWorks:
		return plan{}, fmt.Errorf("an earlier cluster of this name left %d works on the hub, which this one would "+
			"receive: pass --replace if it is that same cluster, or else remove them with "+
			"`spokectl detach --clusters %s --force`", name.EarlierWorks, name.Cluster.Name)
	}
	return plan{}, fmt.Errorf("the name belongs to %s, and a new request asks for it; pass --replace to hand the "+
		"name over, or refuse the request with `kubectl certificate deny %s`:%s",
		explain.Printable(loser), CSRName(first.CSR.Name), describe(pending))
}

// explainPickedCSR says why the CSR that the operator named cannot be approved.
func explainPickedCSR(holding auth.Holding, csrs []*certificatesv1.CertificateSigningRequest, picked string) error {
	for _, csr := range csrs {
		if csr.Name == picked {
			return whyUnusable(holding, csr)
		}
	}
	return await.NotYet{Step: "it has no request named " + CSRName(picked), Advice: "`kubectl get csr` lists the requests"}
}

// explainNoRequest says why none of a cluster's CSRs can be approved.
func explainNoRequest(holding auth.Holding, csrs []*certificatesv1.CertificateSigningRequest) error {
	var reasons []string
	for _, csr := range csrs {
		if err := whyUnusable(holding, csr); err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	slices.Sort(reasons)
	advice := cmp.Or(strings.Join(reasons, "; "), "run `spokectl join` on the cluster, and check that its agent runs")
	return await.NotYet{Step: "it has no request to approve", Advice: advice}
}

// whyUnusable returns nil only for a CSR that is pending or approved, and whose user is not retired.
func whyUnusable(holding auth.Holding, csr *certificatesv1.CertificateSigningRequest) error {
	var reason string
	switch request, err := auth.ParseRequest(csr); {
	case err != nil:
		reason = err.Error()
	case auth.Verdict(csr) != nil && !request.IsApproved():
		return Refused(csr)
	case holding.IsRetired(request.User()):
		reason = request.User() + " was replaced or deleted, and never gets the name again"
	case !request.IsApproved() && !request.AsksToJoin():
		reason = "an agent, " + csr.Spec.Username + ", submitted it, not the holder of a join token"
	default:
		return nil
	}
	return fmt.Errorf("CSR %s cannot be approved: %s", CSRName(csr.Name), explain.Printable(reason))
}

// describe lists requests, each on a new line.
func describe(requests []auth.Request) string {
	var lines strings.Builder
	for _, r := range requests {
		fmt.Fprintf(&lines, "\n  %s  key %s  agent %s  from %s  at %s", CSRName(r.CSR.Name), r.Key,
			explain.Printable(r.Agent), explain.Printable(r.CSR.Spec.Username),
			r.CSR.CreationTimestamp.UTC().Format(time.RFC3339))
	}
	return lines.String()
}

// CSRName makes a CSR's name safe to print and to paste. Whoever has a join token can choose any name.
func CSRName(name string) string { return explain.Printable(explain.ShellWords(name)) }

// Refused explains a CSR that was denied or has failed, in words that are safe to print.
func Refused(csr *certificatesv1.CertificateSigningRequest) error {
	return errors.New(explain.Printable(auth.Refused(explain.ShellWords(csr.Name), auth.Verdict(csr)).Error()))
}
