package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// applicant is what the hub holds under one cluster name.
type applicant struct {
	cluster *clusterv1.ManagedCluster
	// identity is nil before the first certificate, and always on a stock hub.
	identity *v1alpha1.ClusterIdentity
	csrs     []*certificatesv1.CertificateSigningRequest
	// leftBehind counts the works that an earlier cluster of this name left on the hub.
	leftBehind int
	// hub is the UID of the hub's namespace kube-system, or "" if the user may not read it.
	hub types.UID
}

// record returns what the cluster's ClusterIdentity says once the hub has caught up.
func (a applicant) record() v1alpha1.ClusterIdentitySpec {
	var stored v1alpha1.ClusterIdentitySpec
	if a.identity != nil {
		stored = a.identity.Spec
	}
	var requests []auth.Request
	for _, csr := range a.csrs {
		if request, err := auth.ParseRequest(csr); err == nil {
			requests = append(requests, request)
		}
	}
	return auth.Holder(a.hub, stored, a.cluster, requests)
}

// admission is what accepting a cluster takes.
type admission struct {
	// approve holds the requests for one key. It is empty if the name's holder is accepted again.
	approve []auth.Request
	// unsigned are requests approved earlier that still lack a certificate.
	unsigned []auth.Request
	// proven says that the requests are for a key that the holder has, so the name need not be claimed.
	proven bool
	// replaces names the holder that loses the name, if there is one.
	replaces string
}

// requests are a cluster's CSRs, sorted out. Renewals are the hub's own business.
type requests struct {
	all, pending, approved []auth.Request
	// unusable says, by CSR name, why accept cannot approve it.
	unusable map[string]error
	// retired is set if a pending request is for a retired user.
	retired bool
}

// admit decides what accept does. With pick, only the CSR of that name is considered.
func (a applicant) admit(pick string, replace bool) (admission, error) {
	switch {
	case a.cluster == nil:
		return admission{}, notYet{step: "no cluster of this name has asked to join", advice: "run `spokectl join` on it, and check that its agent runs"}
	case a.cluster.DeletionTimestamp != nil:
		return admission{}, errors.New("it is being deleted: join again once it is gone")
	}
	// A stock hub has no record, and retires nobody.
	if a.identity != nil {
		a.identity = &v1alpha1.ClusterIdentity{Spec: a.record()}
	}
	found := a.sortRequests()
	holder := a.holder(found.approved)
	named := func(r auth.Request) bool { return r.CSR.Name == pick }
	if pick != "" {
		if err := found.unusable[pick]; err != nil {
			return admission{}, err
		}
		found.pending = filter(found.pending, named)
		if found.approved = filter(found.approved, named); len(found.pending)+len(found.approved) == 0 {
			return admission{}, notYet{step: fmt.Sprintf("it has no request named %s", csrName(pick)), advice: "`kubectl get csr` lists the requests"}
		}
	}
	if len(found.pending) == 0 {
		if holder == "" || pick == "" && (replace || found.retired) {
			return admission{}, found.none()
		}
		return admission{unsigned: unsigned(found.approved)}, nil
	}

	first := found.pending[0]
	if slices.ContainsFunc(found.pending, func(r auth.Request) bool { return r.Key != first.Key || r.Identity != first.Identity }) {
		return admission{}, fmt.Errorf("different keys ask for this name; pick one with --csr NAME (`spokectl join --wait` prints the cluster's own):%s", list(found.pending))
	}
	if holder == first.User() && a.proves(first, found.approved) {
		return admission{approve: found.pending, proven: true}, nil
	}
	if rival, ok := jointoken.Rival(a.cluster, jointoken.ClaimOf(first), found.all); ok && holder == "" && !a.retired(rival.User) {
		holder = rival.User
	}
	if holder == "" && a.leftBehind > 0 && !replace {
		return admission{}, fmt.Errorf("an earlier cluster of this name left %d works on the hub, which this one would receive: pass --replace if it is that same cluster, or else remove them with `spokectl detach --clusters %s --force`", a.leftBehind, a.cluster.Name)
	}
	if holder != "" && !replace {
		return admission{}, fmt.Errorf("the name belongs to %s, and a new request asks for it; pass --replace to hand the name over, or refuse the request with `kubectl certificate deny %s`:%s",
			printable(holder), csrName(first.CSR.Name), list(found.pending))
	}
	return admission{approve: found.pending, replaces: holder}, nil
}

func (a applicant) sortRequests() requests {
	found := requests{unusable: map[string]error{}}
	for _, csr := range a.csrs {
		request, err := auth.ParseRequest(csr)
		if err == nil {
			found.all = append(found.all, request)
		}
		_, byAgent := auth.ParseUser(csr.Spec.Username)
		verdict := auth.Verdict(csr)
		reject := func(why string) {
			found.unusable[csr.Name] = fmt.Errorf("CSR %s cannot be approved: %s", csrName(csr.Name), printable(why))
		}
		switch {
		case err != nil:
			reject(err.Error())
		case verdict != nil && verdict.Type != certificatesv1.CertificateApproved:
			found.unusable[csr.Name] = refused(csr)
		case a.retired(request.User()):
			reject(request.User() + " was replaced or deleted, and never gets the name again")
			found.retired = found.retired || verdict == nil && !byAgent
		case verdict != nil:
			found.approved = append(found.approved, request)
		case byAgent && !request.ShowsCertificate():
			reject("an agent, " + csr.Spec.Username + ", submitted it, not the holder of a join token")
		default:
			found.pending = append(found.pending, request)
		}
	}
	slices.SortFunc(found.pending, auth.ByAge)
	slices.SortFunc(found.approved, auth.ByAge)
	return found
}

// proves reports whether a request is for a key that the holder has.
func (a applicant) proves(request auth.Request, approved []auth.Request) bool {
	if a.identity != nil && a.identity.Spec.User != "" {
		return slices.Contains(a.identity.Spec.Keys, request.Key)
	}
	return slices.ContainsFunc(approved, func(r auth.Request) bool { return r.Identity == request.Identity && r.Key == request.Key })
}

func (a applicant) retired(user string) bool {
	return a.identity != nil && slices.Contains(a.identity.Spec.Retired, user)
}

// holder names whoever has, or is about to have, a certificate for the cluster.
func (a applicant) holder(approved []auth.Request) string {
	switch {
	case a.identity != nil && a.identity.Spec.User != "":
		return a.identity.Spec.User
	case len(approved) > 0:
		return approved[len(approved)-1].User()
	case a.identity == nil && meta.IsStatusConditionTrue(a.cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined):
		return "the agent that joined earlier" // its CSR has been collected
	}
	return ""
}

// none explains why there is nothing to approve.
func (r requests) none() error {
	pending := notYet{step: "it has no request to approve", advice: "run `spokectl join` on the cluster, and check that its agent runs"}
	if len(r.unusable) > 0 {
		var reasons []string
		for _, err := range r.unusable {
			reasons = append(reasons, err.Error())
		}
		slices.Sort(reasons)
		pending.advice = strings.Join(reasons, "; ")
	}
	return pending
}

// unsigned returns the requests, unless one of them has been signed.
func unsigned(approved []auth.Request) []auth.Request {
	if slices.ContainsFunc(approved, func(r auth.Request) bool { return len(r.CSR.Status.Certificate) > 0 }) {
		return nil
	}
	return approved
}

func list(requests []auth.Request) string {
	var lines strings.Builder
	for _, r := range requests {
		fmt.Fprintf(&lines, "\n  %s  key %s  agent %s  from %s  at %s", csrName(r.CSR.Name), r.Key,
			printable(r.Agent), printable(r.CSR.Spec.Username), r.CSR.CreationTimestamp.UTC().Format(time.RFC3339))
	}
	return lines.String()
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
