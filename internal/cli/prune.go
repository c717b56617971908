package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/prune"
)

type pruneOptions struct {
	writeFlags
	yes bool
}

func pruneCommand(t *target) *cobra.Command {
	var o pruneOptions
	cmd := &cobra.Command{
		Use: "prune [WORK...]", Short: "On a managed cluster, list or remove the objects that vanished or restored works left behind",
		RunE: func(cmd *cobra.Command, names []string) error {
			return t.onCluster(cmd, o.timeout, func(ctx context.Context, c call) error { return o.run(ctx, c, names) })
		},
	}
	o.bind(cmd)
	cmd.Flags().BoolVar(&o.yes, "yes", false, "remove them; without it they are only listed")
	return cmd
}

func (o *pruneOptions) run(ctx context.Context, c call, names []string) error {
	w := newWatcher(ctx)
	defer w.stop()
	api := kube.AppliedManifestWorks.On(c.client)
	inventories := watch(w, api, kube.Selector{})
	switch err := inventories.Wait(ctx); {
	case explain.Unserved(err):
		return fmt.Errorf("%s has never had an agent: prune acts on a managed cluster, so check --kubeconfig and --context", c.client.Host())
	case err != nil:
		return fmt.Errorf("list the works of %s: %w", c.client.Host(), err)
	}
	all := inventories.List()
	chosen, err := abandoned(all, names)
	if err != nil {
		return err
	}
	if len(chosen) == 0 {
		c.sayf("No work is abandoned.")
		return nil
	}
	if err := c.table([]string{"WORK", "ABANDONED", "OBJECT", "WILL BE"}, pruneRows(chosen, all)); err != nil {
		return err
	}
	if !o.yes || o.dryRun {
		c.notef("Nothing was changed. To go ahead, pass --yes without --dry-run.")
		return nil
	}

	for _, inventory := range chosen {
		patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: inventory.UID, Annotations: map[string]string{
			v1alpha1.AnnotationPrune: inventory.Status.EvictionStartTime.UTC().Format(time.RFC3339),
		}}}
		if _, err := api.Patch(ctx, inventory.Name, types.MergePatchType, patch); err != nil && !absent(err) {
			return fmt.Errorf("ask the agent to prune %s: %w", workName(inventory), err)
		}
	}
	for _, asked := range chosen {
		if err := w.until(ctx, c.progress(workName(asked)), func() error { return pruned(asked, inventories.Get("", asked.Name)) }); err != nil {
			return fmt.Errorf("%s: %w", workName(asked), err)
		}
		c.sayf("%s: pruned", workName(asked))
	}
	return nil
}

func workName(inventory *workv1.AppliedManifestWork) string {
	return printable(inventory.Spec.ManifestWorkName)
}

// abandoned returns the inventories whose works have vanished; with names, only those.
func abandoned(all []*workv1.AppliedManifestWork, names []string) ([]*workv1.AppliedManifestWork, error) {
	chosen := filter(all, func(inventory *workv1.AppliedManifestWork) bool {
		return inventory.Status.EvictionStartTime != nil && (len(names) == 0 || slices.Contains(names, inventory.Spec.ManifestWorkName))
	})
	for _, name := range names {
		if !slices.ContainsFunc(chosen, func(inventory *workv1.AppliedManifestWork) bool { return inventory.Spec.ManifestWorkName == name }) {
			return nil, fmt.Errorf("no abandoned work is named %q: `spokectl prune` lists them, and `spokectl delete work` removes one that the hub still has", name)
		}
	}
	slices.SortFunc(chosen, func(a, b *workv1.AppliedManifestWork) int {
		return cmp.Or(cmp.Compare(a.Spec.ManifestWorkName, b.Spec.ManifestWorkName), cmp.Compare(a.Name, b.Name))
	})
	return chosen, nil
}

func pruneRows(chosen, all []*workv1.AppliedManifestWork) (rows [][]string) {
	others := filter(all, func(stored *workv1.AppliedManifestWork) bool { return !slices.Contains(chosen, stored) })
	for i, plan := range prune.Preview(chosen, others, prune.ByPruneCommand) {
		work := []string{chosen[i].Spec.ManifestWorkName, age(*chosen[i].Status.EvictionStartTime)}
		if len(plan) == 0 {
			rows = append(rows, slices.Concat(work, []string{unreported, unreported}))
		}
		for _, planned := range plan {
			rows = append(rows, slices.Concat(work, []string{planned.String(), describeDecision(planned)}))
		}
	}
	return rows
}

func describeDecision(planned prune.Planned) string {
	switch decision := planned.Decision; {
	case decision == prune.ReleaseShared:
		return "kept: work " + planned.SharedWith + " holds it too"
	case decision == prune.ReleaseOrphaned:
		return "released: the work orphans it"
	case !decision.Deletes():
		return "released: the work did not create it"
	case decision == prune.DeleteIfEmpty && !planned.DeleteAdopted:
		return "deleted, unless other objects are in it"
	case planned.Origin == inventory.Copied:
		return "deleted, though it is a copy of what the work delivered"
	}
	return "deleted"
}

// pruned checks on a request; now is the inventory's present state.
func pruned(asked, now *workv1.AppliedManifestWork) error {
	switch {
	case now == nil || now.UID != asked.UID:
		return nil
	case !now.Status.EvictionStartTime.Equal(asked.Status.EvictionStartTime):
		return errors.New("the work has returned to the hub, so the request has lapsed")
	}
	return notYet{
		step:   "the agent has not removed its objects",
		advice: "the agent must be running, and acts on the request once it is; an object's finalizer can also hold it up",
	}
}
