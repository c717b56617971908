package jointoken

import (
	"context"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/auth"
)

// annotationClaim, on a ManagedCluster, is "UID KEY USER". The UID voids it on a copy.
const annotationClaim = "spokelet.io/claim"

// Claim is one applicant for a name, however many requests it has made.
type Claim struct {
	User string `json:"user"`
	Key  string `json:"key"`
}

// ClaimOf returns the applicant that made a request.
func ClaimOf(request auth.Request) Claim { return Claim{User: request.User(), Key: request.Key} }

// Rival returns the applicant that a cluster's name was last given to, if that is another than
// own and has not been refused since. One with no CSR in sight counts, because a watch may lag.
func Rival(cluster *clusterv1.ManagedCluster, own Claim, requests []auth.Request) (rival Claim, ok bool) {
	rest, ok := strings.CutPrefix(cluster.Annotations[annotationClaim], string(cluster.UID)+" ")
	rival.Key, rival.User, _ = strings.Cut(rest, " ")
	theirs := slices.DeleteFunc(slices.Clone(requests), func(r auth.Request) bool { return ClaimOf(r) != rival })
	stands := len(theirs) == 0 || slices.ContainsFunc(theirs, func(r auth.Request) bool {
		verdict := auth.Verdict(r.CSR)
		return verdict == nil || verdict.Type == certificatesv1.CertificateApproved
	})
	return rival, ok && rival != own && stands
}

// Grant gives a name to an applicant. Two CSRs cannot be approved in one step,
// so whoever approves a new key writes this first.
type Grant struct {
	Claim Claim
	// Accept and Labels go in the same write, so that no delivery sees the cluster without its labels.
	Accept bool
	Labels map[string]string
}

// Write fails with a conflict unless cluster, on which the decision was made, is still the stored version.
func (g Grant) Write(ctx context.Context, hub *kube.Client, cluster *clusterv1.ManagedCluster) (*clusterv1.ManagedCluster, error) {
	var patch struct {
		Metadata metav1.ObjectMeta             `json:"metadata"`
		Spec     *clusterv1.ManagedClusterSpec `json:"spec,omitempty"`
	}
	patch.Metadata = metav1.ObjectMeta{
		ResourceVersion: cluster.ResourceVersion, Labels: g.Labels,
		Annotations: map[string]string{annotationClaim: string(cluster.UID) + " " + g.Claim.Key + " " + g.Claim.User},
	}
	if g.Accept {
		patch.Metadata.Finalizers, patch.Spec = managedcluster.AcceptedFinalizers(cluster), &clusterv1.ManagedClusterSpec{HubAcceptsClient: true}
	}
	return kube.ManagedClusters.On(hub).Patch(ctx, cluster.Name, types.MergePatchType, patch)
}
