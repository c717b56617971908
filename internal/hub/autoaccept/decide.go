package autoaccept

import (
	"fmt"
	"slices"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/pkg/auth"
)

// credential is the kind of proof that lets the hub approve a request without an operator.
type credential int

const (
	none credential = iota
	// clientID is the secret that `spokectl create cluster` was given.
	clientID
	// certificate is a certificate that was signed for this ManagedCluster while the hub's controllers were down.
	certificate
	// namedToken is a join token that was made for this name, or that has already counted this applicant as a use.
	namedToken
	// anyNameToken is a join token that accepts clusters of any name.
	anyNameToken
)

// decide returns the credential by which an unanswered request is approved, or the reason to deny it. If it returns
// neither, the request is left to an operator. token is nil if the hub has no record of the request's join token.
//
// auth.Holder says whether the name is available. This function only matches the request's credential to that.
func decide(name auth.Name, request auth.Request, token *jointoken.Record) (_ credential, denial string) {
	holding := auth.Holder(name)
	// The approval controller answers the holder and retired users, whatever their token.
	if request.User() == holding.Record.User && holding.Bound || holding.IsRetired(request.User()) {
		return none, ""
	}
	availability := holding.For(request)
	freeIfNamed := availability == auth.FreeIfNamed || availability == auth.Free
	if request.SubmittedByAgent() {
		if freeIfNamed && request.CertifiedFor(name.Cluster) {
			return certificate, ""
		}
		return none, ""
	}
	if token == nil {
		token = &jointoken.Record{}
	}
	counted := slices.Contains(token.UsedBy, request.Applicant())
	switch {
	case token.ClusterName != "" && token.ClusterName != request.Cluster:
		return none, fmt.Sprintf(
			"The token admits only the cluster %q: join under that name, or with another token.", token.ClusterName)
	case freeIfNamed && request.HasClientID(name.Cluster):
		return clientID, ""
	case token.Uses == 0:
		return none, ""
	case token.Used >= token.Uses && !counted:
		return none, "The token is used up: join with a new one."
	case freeIfNamed && (token.ClusterName != "" || counted):
		return namedToken, ""
	case availability == auth.Free:
		return anyNameToken, ""
	}
	return none, ""
}
