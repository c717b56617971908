package auth

import (
	"cmp"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Holder decides who holds a cluster's name. It returns what the cluster's ClusterIdentity should say, given
// what it says now. The hub stores the result, and `spokectl accept` acts on it, so that the two agree even
// while the stored record is out of date. cluster is nil if there is none.
//
// hub is the UID of the hub's namespace kube-system. A record with another UID was restored from a backup, in
// which every object got a new UID. Its user then goes with the cluster of that name, and waits if that has not
// been restored yet. A caller that cannot read the UID passes "", which errs on the side of the recorded user.
func Holder(
	hub types.UID, record v1alpha1.ClusterIdentitySpec, cluster *clusterv1.ManagedCluster, requests []Request,
) v1alpha1.ClusterIdentitySpec {
	if record.User != "" && record.HubUID != "" && record.HubUID != hub {
		if cluster == nil {
			return record
		}
		record.ClusterUID = cluster.UID
	}
	if record = nextIdentity(record, cluster, requests); record.User != "" {
		record.HubUID = hub
	}
	return record
}

// nextIdentity decides who holds a cluster's rights: the user of the
// certificate approved last, by whomever, unless that user is retired. Every
// user approved before it is retired, and a deletion retires all.
// cluster is nil if there is none.
func nextIdentity(record v1alpha1.ClusterIdentitySpec, cluster *clusterv1.ManagedCluster, requests []Request) v1alpha1.ClusterIdentitySpec {
	record.Retired = slices.Clone(record.Retired)
	retire := func(user string) {
		if user != "" && !slices.Contains(record.Retired, user) {
			record.Retired = append(record.Retired, user)
		}
	}
	approved := slices.DeleteFunc(slices.Clone(requests), func(r Request) bool {
		verdict := Verdict(r.CSR)
		return verdict == nil || verdict.Type != certificatesv1.CertificateApproved
	})
	slices.SortFunc(approved, byApproval)

	live := cluster != nil && cluster.DeletionTimestamp == nil
	if cluster != nil && !live || record.User != "" && (cluster == nil || cluster.UID != record.ClusterUID) {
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
	for i, request := range approved {
		// A request that is never signed must not displace a working agent.
		if user := request.User(); user != record.User && len(request.CSR.Status.Certificate) > 0 && !slices.Contains(record.Retired, user) {
			retire(record.User)
			// Or one that is signed late would take the name back.
			for _, earlier := range approved[:i] {
				if earlier.User() != user {
					retire(earlier.User())
				}
			}
			record.User, record.ClusterUID, record.Keys = user, cluster.UID, nil
		}
	}
	record.Keys = lastKeys(record, approved)
	return record
}

// lastKeys adds to the holder's keys those of its certificates, which are in order of approval.
func lastKeys(record v1alpha1.ClusterIdentitySpec, approved []Request) []string {
	var seen []string
	for _, request := range approved {
		if request.User() == record.User && request.Key != "" && len(request.CSR.Status.Certificate) > 0 &&
			Verdict(request.CSR).Reason != v1alpha1.ReasonKeyProven && !slices.Contains(seen, request.Key) {
			seen = append(seen, request.Key)
		}
	}
	keys := append(slices.DeleteFunc(slices.Clone(record.Keys), func(key string) bool { return slices.Contains(seen, key) }), seen...)
	return keys[max(0, len(keys)-2):]
}

func byApproval(a, b Request) int {
	return cmp.Or(
		Verdict(a.CSR).LastUpdateTime.Compare(Verdict(b.CSR).LastUpdateTime.Time),
		a.CSR.CreationTimestamp.Compare(b.CSR.CreationTimestamp.Time),
		cmp.Compare(a.CSR.Name, b.CSR.Name),
	)
}
