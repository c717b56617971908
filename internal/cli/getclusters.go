package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/diagnosis"
	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// maxClusterNotes limits the notes that follow the table, so that they do not bury it in a large fleet.
const maxClusterNotes = 20

func getClustersCommand(t *target) *cobra.Command {
	var table clusterTable
	l := listing[*clusterv1.ManagedCluster]{
		noun: "cluster", kind: kube.ManagedClusters, prepare: table.judge, row: table.row, summary: table.notes,
		header: []string{"NAME", "HUB ACCEPTED", "MANAGED CLUSTER URLS", "JOINED", "AVAILABLE", "AGE"},
	}
	return l.command(t, "List the hub's clusters")
}

// clusterTable is the output of `get clusters`: kubectl's columns, and then a note on each cluster that is not ready.
type clusterTable struct {
	verdicts map[string]clusterstate.Verdict
	// named is true if the user named the clusters. Only then are their works read.
	named bool
}

func (t *clusterTable) judge(ctx context.Context, c call, clusters []*clusterv1.ManagedCluster, named bool) error {
	verdicts, err := diagnosis.Verdicts(ctx, c.client, clusters, named)
	t.verdicts, t.named = verdicts, named
	return err
}

func (t *clusterTable) row(cluster *clusterv1.ManagedCluster) []string {
	var urls []string
	for _, config := range cluster.Spec.ManagedClusterClientConfigs {
		urls = append(urls, config.URL)
	}
	status := func(kind string) string {
		if condition := meta.FindStatusCondition(cluster.Status.Conditions, kind); condition != nil {
			return string(condition.Status)
		}
		return unreported
	}
	// In two cases, the condition can say True although the cluster is not available.
	available := status(clusterv1.ManagedClusterConditionAvailable)
	switch t.verdicts[cluster.Name].Reason {
	case clusterstate.Cloned:
		available = v1alpha1.ConditionCloned
	case clusterstate.Undecodable:
		available = string(metav1.ConditionUnknown)
	}
	return []string{
		cluster.Name, strconv.FormatBool(cluster.Spec.HubAcceptsClient), cmp.Or(strings.Join(urls, ","), unreported),
		status(clusterv1.ManagedClusterConditionJoined), available, age(cluster.CreationTimestamp),
	}
}

// notes gives the cause for each cluster that is not ready, the worst first.
func (t *clusterTable) notes(clusters []*clusterv1.ManagedCluster) (notes []string) {
	clusters = slices.SortedStableFunc(slices.Values(clusters), func(a, b *clusterv1.ManagedCluster) int {
		return clusterstate.Compare(t.verdicts[a.Name].State, t.verdicts[b.Name].State)
	})
	for _, cluster := range clusters {
		switch verdict := t.verdicts[cluster.Name]; {
		case verdict.State == clusterstate.Ready:
		case verdict.Reason == clusterstate.NotRead && !t.named: // That would be a note on every healthy cluster.
		case verdict.Reason == clusterstate.Cloned:
			notes = append(notes, cluster.Name+": "+verdict.Cause+": "+managedcluster.ClonedFix)
		default:
			notes = append(notes, cluster.Name+": "+verdict.Cause)
		}
	}
	if more := len(notes) - maxClusterNotes; more > 0 {
		notes = append(notes[:maxClusterNotes], fmt.Sprintf("%d more are not ready; `spokectl why CLUSTER` says why.", more))
	}
	return notes
}
