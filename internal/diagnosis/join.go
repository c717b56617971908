package diagnosis

import (
	"fmt"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// holding says who holds the cluster's name, and who may take it.
func (s *Snapshot) holding() auth.Holding {
	return auth.Holder(auth.Name{
		Cluster: s.Cluster.Value, Identity: s.Identity.Value, Requests: auth.ParseRequests(s.CSRs.Value),
	})
}

// join checks that the cluster exists, is accepted, and has been given its rights.
func (s *Snapshot) join() Finding {
	cluster, identity, verdict := s.Cluster.Value, s.Identity.Value, s.Verdict()
	switch {
	case s.Cluster.Forbidden:
		return unread("the cluster")
	case cluster == nil && identity != nil:
		return s.adviseJoin(found(Broken, "it left the hub, or was detached"))
	case cluster == nil:
		return s.adviseJoin(found(Broken, "the hub has no cluster of this name").
			with("if it has joined, check the name against `spokectl get clusters`"))
	case verdict.Reason == clusterstate.Unjoined:
		return s.adviseJoin(found(Broken, "it has left the hub"))
	case verdict.Reason == clusterstate.RightsNotGranted:
		return s.rightsNotGranted()
	case verdict.Reason == clusterstate.Detaching:
		return s.adviseJoin(found(Broken, "it is being detached, since %s ago", s.age(cluster.DeletionTimestamp.Time)))
	}

	holding, accept := s.holding(), "spokectl accept --clusters "+s.Name
	held, waiting := holding.Bound, holding.Pending()
	needsNoReplace := func(r auth.Request) bool { return !holding.For(r).NeedsReplace() }
	var keys []string
	for _, r := range waiting {
		keys = append(keys, fmt.Sprintf("request %s has the key %s, and is %s old",
			r.CSR.Name, r.Key, s.age(r.CSR.CreationTimestamp.Time)))
	}
	if len(waiting) == 1 {
		accept += " --csr " + csrWord(waiting[0])
	} else if len(waiting) > 1 {
		accept += " --csr NAME"
	}
	const compare = "compare the key with the one that `spokectl join --wait` printed, and "
	switch {
	case len(waiting) > 0 && held && verdict.Online:
		return found(Warning, "it is accepted, and another agent asks for its name").with(keys...)
	case slices.ContainsFunc(waiting, needsNoReplace):
		return found(Broken, "its request waits for acceptance").with(keys...).fix(compare+"accept it", accept)
	case len(waiting) > 0:
		return found(Broken, "a new request asks for the name, which an earlier agent holds").with(keys...).
			fix(compare+"deny the request if they differ; if not, hand the name over for good", accept+" --replace")
	}

	if first := s.requests(auth.Request.AsksToJoin); !held && len(first) > 0 {
		last := first[len(first)-1]
		answer := auth.Verdict(last.CSR)
		denied := answer != nil && answer.Type == certificatesv1.CertificateDenied
		if denied && answer.Reason != v1alpha1.ReasonIdentityRetired {
			return found(Broken, "its request was denied").with(answer.Reason+": "+answer.Message).
				fix("delete the request, and the agent asks again", "kubectl delete csr "+csrWord(last))
		}
	}
	switch {
	case !cluster.Spec.HubAcceptsClient && held:
		return found(Broken, "it is denied, so it gets nothing new").fix("accept it", accept)
	case !cluster.Spec.HubAcceptsClient && s.CSRs.Forbidden:
		return found(Broken, "it is not accepted, and you may not read its requests").
			fix("have it accepted", accept)
	case !cluster.Spec.HubAcceptsClient:
		return found(Broken, "it is not accepted, and has no request that waits").
			fix("check that its agent runs, and accept it", accept+" --wait")
	case !meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted):
		return s.rightsNotGranted()
	}
	return found(OK, "it is accepted")
}

func (s *Snapshot) rightsNotGranted() Finding {
	finding := found(Broken, "it is accepted, but the hub has not granted its rights").fix(checkHub, "")
	if granted := s.condition(clusterv1.ManagedClusterConditionHubAccepted); granted != nil {
		return finding.with(granted.Message)
	}
	return finding
}

// adviseJoin adds to a finding the advice to join the cluster with a new join token.
func (s *Snapshot) adviseJoin(f Finding) Finding {
	return f.fix("run on the cluster the join command that this prints",
		"spokectl get token --cluster-name "+s.Name)
}

// requests returns the cluster's well-formed CSRs that match, the oldest first.
func (s *Snapshot) requests(match func(auth.Request) bool) []auth.Request {
	requests := slices.DeleteFunc(auth.ParseRequests(s.CSRs.Value), func(r auth.Request) bool { return !match(r) })
	slices.SortFunc(requests, auth.ByAge)
	return requests
}

// csrWord returns a CSR's name for a suggested command, or a placeholder if the name is not safe to paste.
// Whoever has a join token can choose any name.
func csrWord(request auth.Request) string {
	if len(validation.IsDNS1123Subdomain(request.CSR.Name)) > 0 {
		return "NAME"
	}
	return request.CSR.Name
}
