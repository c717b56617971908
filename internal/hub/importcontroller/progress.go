package importcontroller

import (
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	// joinDeadline is how long after its installation an agent is overdue.
	joinDeadline = 10 * time.Minute
	// reinstallAfter gives an overdue agent a new token, and any corrected settings.
	reinstallAfter = 15 * time.Minute
)

// arrived returns the final status once the agent that was given the import's
// token holds the name, or has held it. Another cluster of that name proves nothing.
func arrived(status v1alpha1.ClusterImportStatus, requests []auth.Request, identity *v1alpha1.ClusterIdentity, cluster *clusterv1.ManagedCluster) (v1alpha1.ClusterImportStatus, bool) {
	if status.Credential == "" || identity == nil {
		return status, false
	}
	for _, request := range requests {
		verdict := auth.Verdict(request.CSR)
		if jointoken.CredentialOf(request.CSR) != status.Credential || verdict == nil || verdict.Type != certificatesv1.CertificateApproved {
			continue
		}
		if identity.Spec.User == request.User() && clusterimport.Joined(cluster) || slices.Contains(identity.Spec.Retired, request.User()) {
			status.State, status.Message = v1alpha1.ImportImported, "The cluster has joined. The hub no longer needs the Secret."
			return status, true
		}
	}
	return status, false
}

// joining returns the status of an installed agent that has not arrived, and
// how long it holds. After that the agent is installed again.
func joining(status v1alpha1.ClusterImportStatus, cluster *clusterv1.ManagedCluster, now time.Time) (v1alpha1.ClusterImportStatus, time.Duration) {
	waited := now.Sub(status.InstalledAt.Time)
	if waited < joinDeadline {
		status.State, status.Message = v1alpha1.ImportJoining, "The agent is installed, and has yet to join."
		return status, joinDeadline - waited
	}
	advice := "check that it runs on the cluster, and its log for why it cannot reach the hub"
	if cluster != nil {
		advice = "see its log, and `spokectl get clusters`"
	}
	status.State = v1alpha1.ImportFailed
	status.Message = fmt.Sprintf("the agent has not joined within %.0f minutes: %s", joinDeadline.Minutes(), advice)
	return status, reinstallAfter - waited
}
