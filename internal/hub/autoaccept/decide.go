package autoaccept

import (
	"fmt"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// name is what the hub has under one cluster name.
type name struct {
	cluster  *clusterv1.ManagedCluster
	identity v1alpha1.ClusterIdentitySpec
	// requests are in order of age.
	requests []auth.Request
}

// ground is what admits a request.
type ground int

const (
	none ground = iota
	byClientID
	// byCertificate is a certificate that was approved for this very cluster while the hub was not watching.
	byCertificate
	// byName is a token that was made for this name, or has already been spent on this request.
	byName
	// byBatch is a token for any name that is free.
	byBatch
)

// decide says what admits an unanswered request, or why it is denied. With
// neither, it is left to an operator. token is nil if the hub has no record of it.
func (n name) decide(request auth.Request, token *jointoken.Record) (_ ground, denial string) {
	// The approval job answers for the holder and the retired, whatever their token.
	if request.User() == n.identity.User || slices.Contains(n.identity.Retired, request.User()) {
		return none, ""
	}
	if _, byAgent := auth.ParseUser(request.CSR.Spec.Username); byAgent {
		if n.vacant(request) && request.CertifiedFor(n.cluster) {
			return byCertificate, ""
		}
		return none, ""
	}
	if token == nil {
		token = &jointoken.Record{}
	}
	claimed := slices.Contains(token.Claims, jointoken.ClaimOf(request))
	switch {
	case token.ClusterName != "" && token.ClusterName != request.Cluster:
		return none, fmt.Sprintf("The token admits only the cluster %q: join under that name, or with another token.", token.ClusterName)
	case n.cluster != nil && request.HasClientID(n.cluster) && n.vacant(request):
		return byClientID, ""
	case token.Uses > 0 && token.Used >= token.Uses && !claimed:
		return none, "The token is used up: join with a new one."
	case token.Uses == 0 || !n.vacant(request):
		return none, ""
	case token.ClusterName != "" || claimed:
		return byName, ""
	case n.reserved(request):
		return none, ""
	}
	return byBatch, ""
}

// vacant reports whether nobody else has, or is about to have, a certificate for the name.
func (n name) vacant(request auth.Request) bool {
	if n.cluster == nil || n.cluster.DeletionTimestamp != nil || n.identity.User != "" ||
		meta.FindStatusCondition(n.cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined) != nil {
		return false
	}
	if rival, ok := jointoken.Rival(n.cluster, jointoken.ClaimOf(request), n.requests); ok && !slices.Contains(n.identity.Retired, rival.User) {
		return false
	}
	// A request that lay in wait while the name was held does not get it when it falls free.
	if len(n.identity.Retired) > 0 && request.CSR.CreationTimestamp.Before(&n.cluster.CreationTimestamp) {
		return false
	}
	return !slices.ContainsFunc(n.requests, func(other auth.Request) bool {
		verdict := auth.Verdict(other.CSR)
		return verdict != nil && verdict.Type == certificatesv1.CertificateApproved && !slices.Contains(n.identity.Retired, other.User())
	})
}

// reserved reports whether an operator has touched the cluster, or another asked for it first.
func (n name) reserved(request auth.Request) bool {
	if n.cluster.Spec.HubAcceptsClient || len(n.cluster.Labels) > 0 || len(n.cluster.Finalizers) > 0 {
		return true
	}
	for _, other := range n.requests {
		if other.CSR.Name == request.CSR.Name {
			break
		}
		verdict := auth.Verdict(other.CSR)
		if other.Key != request.Key && !slices.Contains(n.identity.Retired, other.User()) && (verdict == nil || verdict.Reason != v1alpha1.ReasonNotInvited) {
			return true
		}
	}
	return false
}
