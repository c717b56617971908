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
	// reinstallAfter is when an overdue agent is installed again, with a new join token and any corrected settings.
	reinstallAfter = 15 * time.Minute
)

// importedStatus returns the final status, and true, once the agent that got the import's join token is or was
// the holder of the cluster's name. It is not enough that a cluster of that name has joined: it may be another one.
func importedStatus(
	status v1alpha1.ClusterImportStatus, requests []auth.Request,
	identity *v1alpha1.ClusterIdentity, cluster *clusterv1.ManagedCluster,
) (v1alpha1.ClusterImportStatus, bool) {
	if status.Credential == "" || identity == nil {
		return status, false
	}
	for _, request := range requests {
		verdict := auth.Verdict(request.CSR)
		approved := verdict != nil && verdict.Type == certificatesv1.CertificateApproved
		if !approved || jointoken.CredentialOf(request.CSR) != status.Credential {
			continue
		}
		joined := identity.Spec.User == request.User() && clusterimport.Joined(cluster)
		if joined || slices.Contains(identity.Spec.Retired, request.User()) {
			status.State = v1alpha1.ImportImported
			status.Message = "The cluster has joined. The hub no longer needs the Secret."
			return status, true
		}
	}
	return status, false
}

// joiningStatus returns the status while an installed agent has not joined, and how long
// that status stays valid. A duration of zero or less means that the agent is to be installed again.
func joiningStatus(
	status v1alpha1.ClusterImportStatus, cluster *clusterv1.ManagedCluster, now time.Time,
) (v1alpha1.ClusterImportStatus, time.Duration) {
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
