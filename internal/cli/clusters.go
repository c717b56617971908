package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/accept"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/pkg/auth"
)

// clusterNames is the flag --clusters.
type clusterNames []string

func (n *clusterNames) bind(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar((*[]string)(n), "clusters", nil, "cluster names, separated by commas")
	requireFlags(cmd, "clusters")
}

// complete checks the names, and drops repeats.
func (n *clusterNames) complete() error {
	if len(*n) == 0 {
		return errors.New("--clusters names no cluster")
	}
	*n = slices.Compact(slices.Sorted(slices.Values(*n)))
	for _, name := range *n {
		if err := auth.ValidateClusterName(name); err != nil {
			return err
		}
	}
	return nil
}

// each runs do for all clusters at once. One's failure does not stop the others.
func (n clusterNames) each(c call, do func(name string) error) error {
	errs := make([]error, len(n))
	var group sync.WaitGroup
	for i, name := range n {
		group.Go(func() {
			if err := do(name); err != nil {
				errs[i] = fmt.Errorf("%s: %w", name, explain.Hub(c.client.Host(), err))
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

func getCluster(ctx context.Context, c call, name string) (*clusterv1.ManagedCluster, error) {
	return accept.GetCluster(ctx, c.client, name)
}

// filter returns the items of which keep is true, and leaves the slice unchanged.
func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
