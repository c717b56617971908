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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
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
	case diagnose.Unserved(err):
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
	heldBy := map[string]string{} // by UID, among the works that stay
	for _, inventory := range all {
		if !slices.Contains(chosen, inventory) {
			for _, entry := range inventory.Status.AppliedResources {
				heldBy[entry.UID] = inventory.Spec.ManifestWorkName
			}
		}
	}
	for _, inventory := range chosen {
		record := v1alpha1.RecordOf(inventory)
		work := []string{inventory.Spec.ManifestWorkName, age(*inventory.Status.EvictionStartTime)}
		if len(inventory.Status.AppliedResources) == 0 {
			rows = append(rows, slices.Concat(work, []string{unreported, unreported}))
		}
		for _, entry := range inventory.Status.AppliedResources {
			resource := schema.GroupResource{Group: entry.Group, Resource: entry.Resource}
			rows = append(rows, slices.Concat(work, []string{
				objectName(resource.String(), entry.Namespace, entry.Name), fate(record, entry, heldBy[entry.UID]),
			}))
		}
	}
	return rows
}

// fate says what the agent does with an object when its work is pruned.
func fate(record v1alpha1.Record, entry workv1.AppliedManifestResourceMeta, heldBy string) string {
	uid := types.UID(entry.UID)
	container := entry.Group == "" && entry.Resource == "namespaces" ||
		entry.Group == "apiextensions.k8s.io" && entry.Resource == "customresourcedefinitions"
	switch {
	case heldBy != "":
		return "kept: work " + heldBy + " holds it too"
	case v1alpha1.Orphans(record.DeleteOption, entry.ResourceIdentifier):
		return "released: the work orphans it"
	case slices.Contains(record.Disposable, uid):
		return "deleted"
	case slices.Contains(record.Copies, uid) && !container:
		return "deleted, though it is a copy of what the work delivered"
	case slices.Contains(record.Adopted, uid) && !slices.Contains(record.Copies, uid):
		return "released: the work did not create it"
	case container:
		return "deleted, unless other objects are in it"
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
