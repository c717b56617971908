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

// Waits reports whether a request is one for an operator to answer. identity may be nil.
func Waits(request auth.Request, identity *v1alpha1.ClusterIdentity) bool {
	return auth.Verdict(request.CSR) == nil && !byAgent(request) && (identity == nil || !slices.Contains(identity.Spec.Retired, request.User()))
}

// Held reports whether some agent has the cluster's name. identity may be nil.
func Held(cluster *clusterv1.ManagedCluster, identity *v1alpha1.ClusterIdentity) bool {
	if identity != nil {
		return identity.Spec.User != ""
	}
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined)
}

func byAgent(request auth.Request) bool {
	_, is := auth.ParseUser(request.CSR.Spec.Username)
	return is
}

func (s *Snapshot) join() Finding {
	cluster, identity, verdict := s.Cluster.Value, s.Identity.Value, s.Verdict()
	switch {
	case s.Cluster.Forbidden:
		return unread("the cluster")
	case cluster == nil && identity != nil:
		return s.invite(found(Broken, "it left the hub, or was detached"))
	case cluster == nil:
		return s.invite(found(Broken, "the hub has no cluster of this name").with("if it has joined, check the name against `spokectl get clusters`"))
	case verdict.Reason == clusterstate.Unjoined:
		return s.invite(found(Broken, "it has left the hub"))
	case verdict.Reason == clusterstate.RightsNotGranted:
		return s.rightsNotGranted()
	case verdict.Reason == clusterstate.Detaching:
		return s.invite(found(Broken, "it is being detached, since %s ago", s.age(cluster.DeletionTimestamp.Time)))
	}

	held, accept := Held(cluster, identity), "spokectl accept --clusters "+s.Name
	waiting := s.requests(func(r auth.Request) bool { return Waits(r, identity) })
	var keys []string
	for _, r := range waiting {
		keys = append(keys, fmt.Sprintf("request %s has the key %s, and is %s old", r.CSR.Name, r.Key, s.age(r.CSR.CreationTimestamp.Time)))
	}
	if len(waiting) == 1 {
		accept += " --csr " + csrWord(waiting[0])
	} else if len(waiting) > 1 {
		accept += " --csr NAME"
	}
	const compare = "compare the key with the one that `spokectl join --wait` printed, and "
	switch {
	case len(waiting) > 0 && !held:
		return found(Broken, "its request waits for acceptance").with(keys...).fix(compare+"accept it", accept)
	case len(waiting) > 0 && verdict.Online:
		return found(Warning, "it is accepted, and another agent asks for its name").with(keys...)
	case len(waiting) > 0:
		return found(Broken, "a new request asks for the name, which an earlier agent holds").with(keys...).
			fix(compare+"deny the request if they differ; if not, hand the name over for good", accept+" --replace")
	}

	if first := s.requests(func(r auth.Request) bool { return !byAgent(r) }); !held && len(first) > 0 {
		last := first[len(first)-1]
		if verdict := auth.Verdict(last.CSR); verdict != nil && verdict.Type == certificatesv1.CertificateDenied && verdict.Reason != v1alpha1.ReasonIdentityRetired {
			return found(Broken, "its request was denied").with(verdict.Reason+": "+verdict.Message).
				fix("delete the request, and the agent asks again", "kubectl delete csr "+csrWord(last))
		}
	}
	switch {
	case !cluster.Spec.HubAcceptsClient && held:
		return found(Broken, "it is denied, so it gets nothing new").fix("accept it", accept)
	case !cluster.Spec.HubAcceptsClient && s.CSRs.Forbidden:
		return found(Broken, "it is not accepted, and you may not read its requests").fix("have it accepted", accept)
	case !cluster.Spec.HubAcceptsClient:
		return found(Broken, "it is not accepted, and has no request that waits").fix("check that its agent runs, and accept it", accept+" --wait")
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

func (s *Snapshot) invite(f Finding) Finding {
	return f.fix("run on the cluster the join command that this prints", "spokectl get token --cluster-name "+s.Name)
}

// requests returns the well-formed ones that match, the oldest first.
func (s *Snapshot) requests(match func(auth.Request) bool) (requests []auth.Request) {
	for _, csr := range s.CSRs.Value {
		if request, err := auth.ParseRequest(csr); err == nil && match(request) {
			requests = append(requests, request)
		}
	}
	slices.SortFunc(requests, auth.ByAge)
	return requests
}

// csrWord keeps an odd name out of a command. Whoever holds a token picks it freely.
func csrWord(request auth.Request) string {
	if len(validation.IsDNS1123Subdomain(request.CSR.Name)) > 0 {
		return "NAME"
	}
	return request.CSR.Name
}
