package cli

import (
	"context"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/pkg/auth"
)

// claim decides who gets a name, and writes that down before anything is
// approved. If another writer gets in between, it decides again.
func (a acceptance) claim(ctx context.Context, name string) (who applicant, plan admission, err error) {
	decide := func() (err error) {
		who = a.applicantFor(name)
		plan, err = who.admit(a.csr, a.replace)
		return err
	}
	for {
		if err = decide(); err != nil && a.wait {
			err = a.until(ctx, a.progress(name), decide)
		}
		for _, request := range plan.approve {
			if a.only != nil && !a.only(request.CSR) {
				err = fmt.Errorf("CSR %s has changed, so it was not approved", csrName(request.CSR.Name))
			}
		}
		if err != nil || a.dryRun || plan.proven || len(plan.approve) == 0 {
			return who, plan, err
		}
		if who.cluster, err = a.writeClaim(ctx, who.cluster, plan); !apierrors.IsConflict(err) {
			return who, plan, err
		}
		current, err := getCluster(ctx, a.call, name)
		if err != nil {
			return who, plan, err
		}
		a.managed.Store(current)
	}
}

func (a acceptance) applicantFor(name string) applicant {
	return applicant{
		cluster: a.managed.Get("", name), identity: a.identities.Get("", name), hub: a.hubUID,
		csrs: filter(a.csrs.List(), func(csr *certificatesv1.CertificateSigningRequest) bool {
			return csr.Labels[clusterv1.ClusterNameLabelKey] == name
		}),
		leftBehind: len(filter(a.leftBehind, func(work *metav1.PartialObjectMetadata) bool { return work.Namespace == name })),
	}
}

func (a acceptance) writeClaim(ctx context.Context, cluster *clusterv1.ManagedCluster, plan admission) (*clusterv1.ManagedCluster, error) {
	grant := jointoken.Grant{Claim: jointoken.ClaimOf(plan.approve[0]), Accept: plan.replaces == ""}
	// Whoever wrote the earlier claim may be about to approve it, and the later approval wins.
	if rival, ok := jointoken.Rival(cluster, grant.Claim, nil); ok {
		err := a.denyRequests(ctx, a.call, requestsOf(cluster.Name), "OperatorDenied", "The name was given to another with spokectl accept --replace.",
			func(csr *certificatesv1.CertificateSigningRequest) bool {
				request, err := auth.ParseRequest(csr)
				return err == nil && jointoken.ClaimOf(request) == rival
			})
		if err != nil {
			return nil, err
		}
	}
	claimed, err := grant.Write(ctx, a.client, cluster)
	if err != nil {
		return nil, fmt.Errorf("claim the name: %w", err)
	}
	return claimed, nil
}
