package acceptance

import (
	"cmp"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// nextIdentity decides who holds a cluster's rights: the user of the
// certificate approved last, by whomever, unless that user is retired. Every
// user approved before it is retired, and a deletion retires all.
// cluster is nil if there is none.
func nextIdentity(record v1alpha1.ClusterIdentitySpec, cluster *clusterv1.ManagedCluster, requests []auth.Request) v1alpha1.ClusterIdentitySpec {
	record.Retired = slices.Clone(record.Retired)
	retire := func(user string) {
		if user != "" && !slices.Contains(record.Retired, user) {
			record.Retired = append(record.Retired, user)
		}
	}
	approved := slices.DeleteFunc(slices.Clone(requests), func(r auth.Request) bool {
		verdict := auth.Verdict(r.CSR)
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
		record.User, record.ClusterUID = "", ""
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
			record.User, record.ClusterUID = user, cluster.UID
		}
	}
	return record
}

func byApproval(a, b auth.Request) int {
	return cmp.Or(
		auth.Verdict(a.CSR).LastUpdateTime.Compare(auth.Verdict(b.CSR).LastUpdateTime.Time),
		a.CSR.CreationTimestamp.Compare(b.CSR.CreationTimestamp.Time),
		cmp.Compare(a.CSR.Name, b.CSR.Name),
	)
}
