// Package approval answers the CSRs of users that the hub already knows. It approves the holder's renewals and its
// requests for a key that it already has, and it denies the requests of retired users.
//
// It never gives a name to a new user. It acts only on the ClusterIdentity as the acceptance controller stored it.
package approval

import (
	"context"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

type verdict struct {
	kind            certificatesv1.RequestConditionType
	reason, message string
}

// decide returns nil for a request that is left to an operator.
func decide(request auth.Request, cluster *clusterv1.ManagedCluster, identity *v1alpha1.ClusterIdentity) *verdict {
	switch {
	case identity == nil:
		return nil
	case slices.Contains(identity.Spec.Retired, request.User()):
		return &verdict{
			certificatesv1.CertificateDenied, v1alpha1.ReasonIdentityRetired,
			fmt.Sprintf(
				"Agent name %q was replaced or deleted, and is never valid again; join under a new one.", request.Agent),
		}
	case cluster == nil || cluster.DeletionTimestamp != nil || !cluster.Spec.HubAcceptsClient:
		return nil
	case identity.Spec.User != request.User() || identity.Spec.ClusterUID != cluster.UID:
		return nil
	case request.IsRenewal():
		return &verdict{
			certificatesv1.CertificateApproved, v1alpha1.ReasonRenewal,
			"The cluster's current agent renews its certificate.",
		}
	case slices.Contains(identity.Spec.Keys, request.Key):
		// This is safe even if someone copied the request, because they do not have the private key.
		return &verdict{
			certificatesv1.CertificateApproved, v1alpha1.ReasonKeyProven,
			"The cluster's current agent asks again for the key that it has.",
		}
	}
	return nil
}

// New returns the controller's loop, keyed by cluster name.
func New(hub *state.Hub) *reconcile.Loop {
	requests, clusters, identities := hub.Requests(), hub.Clusters(), hub.Identities()
	options := reconcile.Options{Name: "approval", Workers: 4, Log: hub.Log}
	loop := reconcile.New(options, func(ctx context.Context, name string) (time.Duration, error) {
		for _, request := range requests.Of(name) {
			if auth.Verdict(request.CSR) != nil {
				continue
			}
			if v := decide(request, clusters.Get("", name), identities.Get("", name)); v != nil {
				// A CSR that was deleted meanwhile must not hold up the cluster's others.
				err := requests.Answer(ctx, request, v.kind, v.reason, v.message)
				if err != nil && !apierrors.IsNotFound(err) {
					return 0, err
				}
			}
		}
		return 0, nil
	})
	requests.OnChange(loop.Add)
	clusters.OnChange(func(c kube.Change[*clusterv1.ManagedCluster]) { loop.Add(c.New.Name) })
	identities.OnChange(func(c kube.Change[*v1alpha1.ClusterIdentity]) { loop.Add(c.New.Name) })
	return loop
}
