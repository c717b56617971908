// Package approval answers the CSRs that need no operator: it approves
// renewals, and denies requests for a retired identity.
package approval

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/hub/state"
)

const reasonRenewal = "AutoApprovedByHubCSRApprovingController"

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
			fmt.Sprintf("Agent name %q was replaced or deleted, and is never valid again; join under a new one.", request.Agent),
		}
	case cluster == nil || cluster.DeletionTimestamp != nil || !cluster.Spec.HubAcceptsClient:
		return nil
	case request.IsRenewal() && identity.Spec.User == request.User() && identity.Spec.ClusterUID == cluster.UID:
		return &verdict{certificatesv1.CertificateApproved, reasonRenewal, "The cluster's current agent renews its certificate."}
	}
	return nil
}

// New returns the job's loop, keyed by cluster name.
func New(hub *state.Hub) *reconcile.Loop {
	requests, clusters, identities := hub.Requests(), hub.Clusters(), hub.Identities()
	loop := reconcile.New(reconcile.Options{Name: "approval", Workers: 4, Log: hub.Log}, func(ctx context.Context, name string) (time.Duration, error) {
		for _, request := range requests.Of(name) {
			if auth.Verdict(request.CSR) != nil {
				continue
			}
			v := decide(request, clusters.Get("", name), identities.Get("", name))
			if v == nil {
				continue
			}
			csr, err := kube.CSRs.On(hub.Client).Update(ctx, auth.WithVerdict(request.CSR, v.kind, v.reason, v.message), "approval")
			if err != nil {
				return 0, fmt.Errorf("answer CSR %s: %w", request.CSR.Name, err)
			}
			hub.Log.Info("answered CSR", zap.String("cluster", name), zap.String("csr", csr.Name), zap.String("verdict", string(v.kind)))
		}
		return 0, nil
	})
	requests.OnChange(loop.Add)
	clusters.OnChange(func(c kube.Change[*clusterv1.ManagedCluster]) { loop.Add(c.New.Name) })
	identities.OnChange(func(c kube.Change[*v1alpha1.ClusterIdentity]) { loop.Add(c.New.Name) })
	return loop
}
