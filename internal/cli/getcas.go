package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func getCAsCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use: "cas", Aliases: []string{"ca"}, Args: noArgs,
		Short: "Show the CAs that the hub publishes, and how many clusters trust and use each",
		RunE:  func(cmd *cobra.Command, _ []string) error { return t.onHub(cmd, defaultTimeout, showCAs) },
	}
}

func showCAs(ctx context.Context, c call) error {
	public, err := kube.ConfigMaps.On(c.client).In(metav1.NamespacePublic).List(ctx, kube.Selector{})
	if err != nil {
		return err
	}
	cas, source := auth.PublishedCAs(func(name string) *corev1.ConfigMap {
		if i := slices.IndexFunc(public, func(m *corev1.ConfigMap) bool { return m.Name == name }); i >= 0 {
			return public[i]
		}
		return nil
	})
	if source == "" {
		return errors.New("the hub publishes no CA: create the ConfigMap kube-public/hub-ca, with the key ca.crt")
	} else if len(cas) == 0 {
		return fmt.Errorf("agents ignore the ConfigMap kube-public/%s: its key ca.crt must hold 1 to 32 PEM certificates",
			source)
	}
	clusters, err := kube.ManagedClusters.On(c.client).List(ctx, kube.Selector{})
	if err != nil {
		return err
	}
	clusters = filter(clusters, func(cluster *clusterv1.ManagedCluster) bool { return cluster.Spec.HubAcceptsClient })

	share := func(claim string, ca *x509.Certificate) string {
		return fmt.Sprintf("%d/%d", len(clusters)-len(lacking(clusters, claim, ca)), len(clusters))
	}
	var rows [][]string
	for _, ca := range cas {
		trusting, certified := unreported, unreported
		if len(cas) > 1 {
			trusting = share(v1alpha1.ClaimTrustedCAs, ca)
			certified = share(v1alpha1.ClaimIssuer, ca)
		}
		rows = append(rows, []string{
			auth.CAName(ca), ca.Subject.String(), ca.NotAfter.Format(time.DateOnly), trusting, certified,
		})
	}
	header := []string{"CA", "SUBJECT", "EXPIRES", "TRUSTED BY", "SIGNED FOR"}
	if err := c.table(header, rows); err != nil || len(cas) == 1 {
		return err
	}
	newest := slices.MaxFunc(cas, func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	if behind := lacking(clusters, v1alpha1.ClaimTrustedCAs, newest); len(behind) > 0 {
		c.notef("Not known to trust %s: %s", auth.CAName(newest), some(behind))
	} else if behind := lacking(clusters, v1alpha1.ClaimIssuer, newest); len(behind) > 0 {
		c.notef("No certificate from %s yet: %s", auth.CAName(newest), some(behind))
	}
	return nil
}

// lacking names the clusters whose ClusterClaim of that name does not list a CA.
func lacking(clusters []*clusterv1.ManagedCluster, claim string, ca *x509.Certificate) (names []string) {
	name := auth.CAName(ca)
	for _, cluster := range clusters {
		if !slices.ContainsFunc(cluster.Status.ClusterClaims, func(c clusterv1.ManagedClusterClaim) bool {
			return c.Name == claim && strings.Contains(c.Value, name)
		}) {
			names = append(names, cluster.Name)
		}
	}
	return names
}

// some joins the first few of a list.
func some(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
