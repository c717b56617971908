package accept

import (
	"context"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/auth"
)

// Reservation reserves a cluster's name for an applicant. Each CSR is approved by a separate write, so two approvers
// could otherwise approve two applicants at once. Whoever approves a new applicant writes a Reservation first.
type Reservation struct {
	For auth.Applicant
	// Accept and Labels are set in the same write, so that no delivery sees an accepted cluster without its labels.
	Accept bool
	Labels map[string]string
}

// Write stores the reservation. cluster is the version that the decision was based on. If it has changed since,
// Write fails with a conflict, and the caller must decide again.
func (r Reservation) Write(
	ctx context.Context, hub *kube.Client, cluster *clusterv1.ManagedCluster,
) (*clusterv1.ManagedCluster, error) {
	patch := clusterPatch{Metadata: metav1.ObjectMeta{
		ResourceVersion: cluster.ResourceVersion, Labels: r.Labels, Annotations: auth.ReservationFor(cluster, r.For),
	}}
	if r.Accept {
		patch.Metadata.Finalizers = managedcluster.AcceptedFinalizers(cluster)
		patch.Spec = &clusterv1.ManagedClusterSpec{HubAcceptsClient: true}
	}
	reserved, err := kube.ManagedClusters.On(hub).Patch(ctx, cluster.Name, types.MergePatchType, patch)
	if err != nil {
		return nil, fmt.Errorf("reserve the name: %w", err)
	}
	return reserved, nil
}

// planAndReserve decides who gets a cluster's name, and reserves it for them. If the ManagedCluster changes in
// between, it decides again.
func (s *Session) planAndReserve(ctx context.Context, result *Result) (name auth.Name, p plan, err error) {
	decide := func() (err error) {
		var csrs []*certificatesv1.CertificateSigningRequest
		name, csrs = s.stored(result.Cluster)
		p, err = makePlan(name, csrs, s.options)
		return err
	}
	for {
		if s.options.Wait {
			err = s.watcher.Until(ctx, s.progress(result.Cluster), decide)
		} else {
			err = decide()
		}
		for _, request := range p.approve {
			if s.options.Only != nil && !s.options.Only(request.CSR) {
				err = fmt.Errorf("CSR %s has changed, so it was not approved", CSRName(request.CSR.Name))
			}
		}
		if err != nil || s.options.DryRun || !p.reserve {
			return name, p, err
		}
		if name.Cluster, err = s.reserve(ctx, name.Cluster, p, result); !apierrors.IsConflict(err) {
			return name, p, err
		}
		current, err := GetCluster(ctx, s.hub, result.Cluster)
		if err != nil {
			return name, p, err
		}
		s.clusters.Store(current)
	}
}

func (s *Session) reserve(
	ctx context.Context, cluster *clusterv1.ManagedCluster, p plan, result *Result,
) (*clusterv1.ManagedCluster, error) {
	applicant := p.approve[0].Applicant()
	// Whoever made an earlier reservation may be about to approve its CSRs, and the later approval would win.
	if earlier, found := auth.LastReservation(cluster); found && earlier != applicant {
		denied, err := Denial{
			Selector: auth.CSRsOf(cluster.Name),
			Only: func(csr *certificatesv1.CertificateSigningRequest) bool {
				request, err := auth.ParseRequest(csr)
				return err == nil && request.Applicant() == earlier
			},
			Reason: ReasonOperatorDenied, Message: "The name was given to another with spokectl accept --replace.",
		}.Apply(ctx, s.hub)
		result.Denied = append(result.Denied, denied...)
		if err != nil {
			return nil, err
		}
	}
	return Reservation{For: applicant, Accept: p.replaces == ""}.Write(ctx, s.hub, cluster)
}
