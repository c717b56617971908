package auth

// This file is the one place that decides who holds a cluster's name, and who may take it. The hub's controllers,
// `spokectl accept`, import, `spokectl why` and the dashboard all call Holder. Nothing here makes a request.
//
// The name matters because whoever has it receives the cluster's works, which may contain Secrets. Anyone with a
// join token can ask for any name, by submitting a CSR (a Request) for a certificate user of that cluster.
//
//   - The holder is the one certificate user that has the cluster's rights. The hub records it in the cluster's
//     ClusterIdentity. The holder is the user whose signed CSR was approved last, no matter who approved it, so
//     `kubectl certificate approve` also hands the name over. See nextRecord.
//   - A user is retired when another replaces it, or when its ManagedCluster is deleted. Kubernetes cannot revoke
//     a certificate, so a retired user never gets the name again. The cluster must join under a new agent name.
//   - Spokelet approves a new applicant's CSR only as far as the name's Availability allows. See Holding.For.
//   - Before it approves such a CSR, Spokelet writes a reservation on the ManagedCluster. That write fails if the
//     object has changed, so of two approvers that both found the name free, only one goes ahead.

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Name is what the hub has stored under one cluster name.
type Name struct {
	// Cluster is nil if the hub has no ManagedCluster of this name.
	Cluster *clusterv1.ManagedCluster
	// Identity is nil until the first certificate is signed, and always on a stock OCM hub.
	Identity *v1alpha1.ClusterIdentity
	// Requests are the well-formed CSRs for this name, answered or not, in any order.
	Requests []Request
	// HubUID is the UID of the hub's namespace kube-system, which tells a restored hub from the original.
	// A caller that does not know it leaves it empty. The recorded holder then keeps the name in case of doubt.
	HubUID types.UID
	// EarlierWorks counts the works that an earlier cluster of this name left on the hub.
	EarlierWorks int
	// NamespaceInUse is true if the hub's namespace of this name contains works, or was not made for a cluster.
	NamespaceInUse bool
}

// Holding says who holds a name. Its methods say who may take it.
type Holding struct {
	// Record is what the ClusterIdentity should say. The hub stores it. Other callers act on it even while the
	// stored object is out of date, so that they agree with the hub.
	Record v1alpha1.ClusterIdentitySpec
	// User is the holder or, if there is none, the user whose CSR is approved and who is about to be the holder.
	// It is empty if there is neither, and also if the holder's user name is unknown, as on a stock hub.
	User string
	// Bound is true if the hub has given the cluster's rights to an agent.
	Bound bool
	// ReservedFor is the applicant that the name is reserved for. It is zero if there is none.
	ReservedFor Applicant

	name Name
}

// Holder decides who holds a cluster's name.
func Holder(name Name) Holding {
	h := Holding{name: name}
	if name.Identity != nil {
		h.Record, h.Bound = name.Identity.Spec, name.Identity.Spec.User != ""
	} else if joined := joinedCondition(name.Cluster); joined != nil {
		h.Bound = joined.Status == metav1.ConditionTrue
	}
	h.Record = nextRecordOnHub(name.HubUID, h.Record, name.Cluster, name.Requests)

	h.User = h.Record.User
	if h.User == "" {
		for _, request := range approvedInOrder(name.Requests) {
			if !h.IsRetired(request.User()) {
				h.User = request.User()
			}
		}
	}
	h.ReservedFor = h.standingReservation()
	return h
}

// Availability says who may give a name to an applicant. It is one of the following.
type Availability string

// Nobody may give the name to this applicant.
const (
	// Deleting means that the ManagedCluster is being deleted.
	Deleting Availability = "Deleting"
	// Retired means that the applicant's user is retired.
	Retired Availability = "Retired"
	// NoCluster means that there is no ManagedCluster yet. A joining agent creates it.
	NoCluster Availability = "NoCluster"
)

// Only an operator may give the name to this applicant, and only with `spokectl accept --replace`.
const (
	// Held means that another user, or the same user with another key, has or is about to have a certificate.
	Held Availability = "Held"
	// Reserved means that the name is reserved for another applicant.
	Reserved Availability = "Reserved"
	// HasEarlierWorks means that the applicant would receive the works of an earlier cluster.
	HasEarlierWorks Availability = "HasEarlierWorks"
)

// An operator may approve the request with plain `spokectl accept`. Whether the hub may do so on its own varies.
const (
	// Own means that the holder asks again for a key that it already has, so the name does not change hands.
	// The hub approves this if the cluster is accepted.
	Own Availability = "Own"
	// FreeForOperator means that the name is free, but the request was made while an earlier cluster had it.
	// The hub never approves this, or a request could be planted to wait for a cluster's deletion.
	FreeForOperator Availability = "FreeForOperator"
	// FreeIfNamed means that the name is free, but seems to be meant for a particular cluster. The hub approves
	// a request whose credential is for this very name: a join token made for it, the cluster's client id, or a
	// certificate that was signed for this ManagedCluster while the hub's controllers were down.
	FreeIfNamed Availability = "FreeIfNamed"
	// Free means that the hub also approves a request whose join token accepts clusters of any name.
	Free Availability = "Free"
)

// NeedsReplace reports whether it takes `spokectl accept --replace` to give the name to the applicant.
func (a Availability) NeedsReplace() bool { return a == Held || a == Reserved || a == HasEarlierWorks }

// For decides whether an unanswered request may have the name. The first case that applies is the answer.
func (h Holding) For(request Request) Availability {
	cluster := h.name.Cluster
	switch availability := h.forNewApplicant(request.Applicant()); {
	case availability == Deleting:
		return Deleting
	case h.IsRetired(request.User()):
		return Retired
	case cluster == nil:
		return NoCluster
	case h.isHoldersKey(request):
		return Own
	case availability != Free:
		return availability
	case len(h.Record.Retired) > 0 && request.CSR.CreationTimestamp.Before(&cluster.CreationTimestamp):
		return FreeForOperator
	case preparedByOperator(cluster) || h.name.NamespaceInUse || h.anotherAskedFirst(request):
		return FreeIfNamed
	}
	return Free
}

// ForNewAgent is For for an agent that has yet to be installed, and so has made no request. It returns Deleting,
// Held, Reserved, HasEarlierWorks or Free.
func (h Holding) ForNewAgent() Availability { return h.forNewApplicant(Applicant{}) }

func (h Holding) forNewApplicant(applicant Applicant) Availability {
	switch cluster := h.name.Cluster; {
	case cluster != nil && cluster.DeletionTimestamp != nil:
		return Deleting
	// A stock hub records no holder, and Kubernetes deletes a signed CSR after an hour. The Joined condition is
	// then the only sign that some agent has a certificate, which stays valid even if the condition turns false.
	case h.User != "" || joinedCondition(cluster) != nil:
		return Held
	case h.ReservedFor != Applicant{} && h.ReservedFor != applicant:
		return Reserved
	case h.name.EarlierWorks > 0:
		return HasEarlierWorks
	}
	return Free
}

// IsRetired reports whether a user can never have the name again.
// Without a ClusterIdentity nobody is retired, because a stock hub would not enforce it.
func (h Holding) IsRetired(user string) bool {
	return h.name.Identity != nil && slices.Contains(h.Record.Retired, user)
}

// Pending returns the requests that wait for an operator to approve or deny them, oldest first.
func (h Holding) Pending() []Request {
	pending := slices.DeleteFunc(slices.Clone(h.name.Requests), func(r Request) bool {
		return Verdict(r.CSR) != nil || !r.AsksToJoin() || h.IsRetired(r.User())
	})
	slices.SortFunc(pending, ByAge)
	return pending
}

// isHoldersKey reports whether a request is for the holder's user and for one of the holder's keys. The user name
// alone proves nothing, because anyone can put it in a CSR. A certificate is useless without its private key.
func (h Holding) isHoldersKey(request Request) bool {
	switch {
	case request.User() != h.User:
		return false
	case h.name.Identity != nil && h.Record.User != "":
		return slices.Contains(h.Record.Keys, request.Key)
	}
	return slices.ContainsFunc(h.name.Requests, func(other Request) bool {
		return other.IsApproved() && other.Applicant() == request.Applicant()
	})
}

// preparedByOperator reports whether a ManagedCluster has more than a joining agent would have created.
func preparedByOperator(cluster *clusterv1.ManagedCluster) bool {
	return cluster.Spec.HubAcceptsClient || len(cluster.Labels) > 0 || len(cluster.Finalizers) > 0
}

// anotherAskedFirst reports whether there is an older request for another key. One that an operator denied still
// counts, because the operator has taken an interest in the name. One that failed for its join token does not.
func (h Holding) anotherAskedFirst(request Request) bool {
	return slices.ContainsFunc(h.name.Requests, func(other Request) bool {
		verdict := Verdict(other.CSR)
		badToken := verdict != nil && verdict.Reason == v1alpha1.ReasonNotInvited
		return ByAge(other, request) < 0 && other.Key != request.Key && !h.IsRetired(other.User()) && !badToken
	})
}

func joinedCondition(cluster *clusterv1.ManagedCluster) *metav1.Condition {
	if cluster == nil {
		return nil
	}
	return meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined)
}

// Applicant is a user and a key that ask for a name. One applicant may have submitted several CSRs.
type Applicant struct {
	User string `json:"user"`
	Key  string `json:"key"`
}

// Applicant returns who asks for the name in this request.
func (r Request) Applicant() Applicant { return Applicant{User: r.User(), Key: r.Key} }

// annotationReservation is set on a ManagedCluster. Its value is "UID KEY USER". The UID is the ManagedCluster's
// own, so that the reservation does not apply to a copy of the object.
const annotationReservation = "spokelet.io/claim"

// ReservationFor returns the annotation that reserves a cluster's name for an applicant.
func ReservationFor(cluster *clusterv1.ManagedCluster, applicant Applicant) map[string]string {
	return map[string]string{annotationReservation: string(cluster.UID) + " " + applicant.Key + " " + applicant.User}
}

// LastReservation returns the applicant that a cluster's name was last reserved for, even if that has lapsed.
func LastReservation(cluster *clusterv1.ManagedCluster) (_ Applicant, found bool) {
	rest, found := strings.CutPrefix(cluster.Annotations[annotationReservation], string(cluster.UID)+" ")
	if !found {
		return Applicant{}, false
	}
	key, user, _ := strings.Cut(rest, " ")
	return Applicant{User: user, Key: key}, true
}

// standingReservation returns the last reservation, unless it has lapsed. It lapses when its user is retired, or
// when all of its CSRs were denied or have failed. It stands if no CSR of it is known, because a cache may lag.
func (h Holding) standingReservation() Applicant {
	if h.name.Cluster == nil {
		return Applicant{}
	}
	applicant, _ := LastReservation(h.name.Cluster)
	var asked, stillOpen bool
	for _, request := range h.name.Requests {
		if request.Applicant() == applicant {
			asked = true
			stillOpen = stillOpen || Verdict(request.CSR) == nil || request.IsApproved()
		}
	}
	if h.IsRetired(applicant.User) || asked && !stillOpen {
		return Applicant{}
	}
	return applicant
}

// nextRecordOnHub is nextRecord for a record that may come from a backup.
//
// A restore gives every object a new UID, which would look as if the cluster had been deleted and created again.
// So if the record was written on a hub with another UID, its holder goes with the ManagedCluster of that name.
// The record stays as it is until that ManagedCluster has been restored too.
func nextRecordOnHub(
	hub types.UID, record v1alpha1.ClusterIdentitySpec, cluster *clusterv1.ManagedCluster, requests []Request,
) v1alpha1.ClusterIdentitySpec {
	if record.User != "" && record.HubUID != "" && record.HubUID != hub {
		if cluster == nil {
			return record
		}
		record.ClusterUID = cluster.UID
	}
	if record = nextRecord(record, cluster, requests); record.User != "" {
		record.HubUID = hub
	}
	return record
}

// nextRecord brings a stored record up to date with the cluster, which may be nil, and its requests.
func nextRecord(
	record v1alpha1.ClusterIdentitySpec, cluster *clusterv1.ManagedCluster, requests []Request,
) v1alpha1.ClusterIdentitySpec {
	record.Retired = slices.Clone(record.Retired)
	retire := func(user string) {
		if user != "" && !slices.Contains(record.Retired, user) {
			record.Retired = append(record.Retired, user)
		}
	}
	approved := approvedInOrder(requests)

	// Deleting a cluster retires its holder, and every other user that was approved for it.
	deleting := cluster != nil && cluster.DeletionTimestamp != nil
	live := cluster != nil && !deleting
	holdersClusterIsGone := record.User != "" && (cluster == nil || cluster.UID != record.ClusterUID)
	if deleting || holdersClusterIsGone {
		retire(record.User)
		for _, request := range approved {
			if !live || request.CSR.CreationTimestamp.Before(&cluster.CreationTimestamp) {
				retire(request.User())
			}
		}
		record.User, record.ClusterUID, record.Keys = "", "", nil
	}
	if !live {
		return record
	}

	// Each new user takes the name once its CSR is signed. A CSR that is never signed displaces no working agent.
	for i, request := range approved {
		user := request.User()
		if user == record.User || !request.IsSigned() || slices.Contains(record.Retired, user) {
			continue
		}
		retire(record.User)
		// Users that were approved earlier are retired too. Otherwise one that is signed late would take the name.
		for _, earlier := range approved[:i] {
			if earlier.User() != user {
				retire(earlier.User())
			}
		}
		record.User, record.ClusterUID, record.Keys = user, cluster.UID, nil
	}
	record.Keys = lastTwoKeys(record, approved)
	return record
}

// lastTwoKeys returns the keys of the holder's last two certificates. Two are kept because the agent may never have
// received the later certificate. A CSR that only repeated a known key does not make that key newer.
func lastTwoKeys(record v1alpha1.ClusterIdentitySpec, approved []Request) []string {
	var signed []string
	for _, request := range approved {
		repeated := Verdict(request.CSR).Reason == v1alpha1.ReasonKeyProven || slices.Contains(signed, request.Key)
		if request.User() == record.User && request.Key != "" && request.IsSigned() && !repeated {
			signed = append(signed, request.Key)
		}
	}
	older := slices.DeleteFunc(slices.Clone(record.Keys), func(key string) bool { return slices.Contains(signed, key) })
	keys := slices.Concat(older, signed)
	return keys[max(0, len(keys)-2):]
}

// approvedInOrder returns the approved requests, in the order of their approval.
func approvedInOrder(requests []Request) []Request {
	approved := slices.DeleteFunc(slices.Clone(requests), func(r Request) bool { return !r.IsApproved() })
	slices.SortFunc(approved, func(a, b Request) int {
		return cmp.Or(Verdict(a.CSR).LastUpdateTime.Compare(Verdict(b.CSR).LastUpdateTime.Time), ByAge(a, b))
	})
	return approved
}
