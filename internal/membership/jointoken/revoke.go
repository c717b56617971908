package jointoken

import (
	"context"
	"fmt"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/accept"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Revoke ends a join token. The hub stops accepting clusters for it at once. The API server caches tokens for about
// 10 seconds, and rejects this one after that.
func Revoke(ctx context.Context, hub *kube.Client, id string) error {
	_, err := secrets(hub).Delete(ctx, secretPrefix+id, "")
	return err
}

// Revoked is a join token that was revoked, and those of its CSRs that were denied.
type Revoked struct {
	ID   string
	CSRs []accept.DeniedCSR
}

// RevokeAndDeny revokes join tokens, and denies the unanswered CSRs that were submitted with them. It stops at the
// first error, and returns what it had done by then.
func RevokeAndDeny(ctx context.Context, hub *kube.Client, ids []string, dryRun bool) (revoked []Revoked, err error) {
	records, err := List(ctx, hub)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		i := slices.IndexFunc(records, func(r *Record) bool { return r.ID == id })
		if i < 0 {
			return revoked, fmt.Errorf("there is no token with the id %.20q: `spokectl token list` lists them", id)
		}
		if !dryRun {
			if err := Revoke(ctx, hub, id); err != nil && !apierrors.IsNotFound(err) {
				return revoked, fmt.Errorf("token %s: %w", id, err)
			}
		}
		credential := records[i].Credential
		denied, err := accept.Denial{
			Selector: kube.Selector{Labels: clusterv1.ClusterNameLabelKey},
			Only: func(csr *certificatesv1.CertificateSigningRequest) bool {
				return credential != "" && CredentialOf(csr) == credential
			},
			Reason: v1alpha1.ReasonNotInvited, Message: "The token was revoked: join with a new one.", DryRun: dryRun,
		}.Apply(ctx, hub)
		revoked = append(revoked, Revoked{ID: id, CSRs: denied})
		if err != nil {
			return revoked, fmt.Errorf("token %s: %w", id, err)
		}
	}
	return revoked, nil
}
