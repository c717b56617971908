package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func tokensCommand(t *target) *cobra.Command {
	return group("token", "Create, list and revoke join tokens", createTokenCommand(t), listTokensCommand(t), revokeTokensCommand(t))
}

func listTokensCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the join tokens", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return t.onHub(cmd, defaultTimeout, func(ctx context.Context, c call) error {
				records, err := jointoken.List(ctx, c.client)
				if err != nil {
					return err
				}
				if len(records) == 0 {
					c.notef("No tokens found.")
					return nil
				}
				var rows [][]string
				for _, record := range records {
					rows = append(rows, tokenRow(record))
				}
				return c.table([]string{"ID", "EXPIRES", "CLUSTER", "ACCEPTED", "LABELS", "NOTE"}, rows)
			})
		},
	}
}

func tokenRow(record *jointoken.Record) []string {
	expires, accepted := "expired", unreported
	if left := time.Until(record.Expires); left > 0 {
		expires = "in " + duration.HumanDuration(left)
	}
	if record.Uses > 0 {
		accepted = fmt.Sprintf("%d/%d", record.Used, record.Uses)
	}
	return []string{record.ID, expires, cmp.Or(record.ClusterName, "any"), accepted, cmp.Or(labels.Set(record.Labels).String(), unreported), record.Note}
}

func revokeTokensCommand(t *target) *cobra.Command {
	var f writeFlags
	cmd := &cobra.Command{
		Use: "revoke ID...", Short: "End join tokens, and deny the requests that wait on them; clusters that have joined stay", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			return t.onHub(cmd, f.timeout, func(ctx context.Context, c call) error {
				records, err := jointoken.List(ctx, c.client)
				if err != nil {
					return err
				}
				for _, id := range ids {
					i := slices.IndexFunc(records, func(r *jointoken.Record) bool { return r.ID == id })
					if i < 0 {
						return fmt.Errorf("there is no token with the id %.20q: `spokectl token list` lists them", id)
					}
					if err := f.revoke(ctx, c, records[i]); err != nil {
						return fmt.Errorf("token %s: %w", id, err)
					}
				}
				return nil
			})
		},
	}
	f.bind(cmd)
	return cmd
}

func (f *writeFlags) revoke(ctx context.Context, c call, record *jointoken.Record) error {
	if !f.dryRun {
		if err := jointoken.Revoke(ctx, c.client, record.ID); err != nil && !absent(err) {
			return err
		}
	}
	c.sayf("token %s: %s", record.ID, f.did("revoked"))
	return f.denyRequests(ctx, c, kube.Selector{Labels: clusterv1.ClusterNameLabelKey}, v1alpha1.ReasonNotInvited, "The token was revoked: join with a new one.",
		func(csr *certificatesv1.CertificateSigningRequest) bool {
			return record.Credential != "" && jointoken.CredentialOf(csr) == record.Credential
		})
}
