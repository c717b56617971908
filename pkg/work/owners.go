package work

import (
	"context"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/work/fields"
)

// sharedMarkers returns the markers of works that apply the same manifest
// under the same field manager, which this write would otherwise remove.
func (r *run) sharedMarkers(it *item) []marker {
	manager := fields.Find(it.live.owners, it.applyOptions().FieldManager)
	return slices.DeleteFunc(slices.Clone(it.live.markers), func(m marker) bool {
		return m.digest != it.digest || manager < 0 || fields.OwnerOfAnnotation(it.live.owners, m.key) != manager
	})
}

// tidyOwners keeps a work from meeting its own past in managedFields, as a
// conflict or as a co-owner that stops a field from being removed.
func (r *run) tidyOwners(ctx context.Context, it *item) error {
	owners, manager := it.live.owners, it.applyOptions().FieldManager
	patch := kube.AtVersion(it.live.ResourceVersion)
	// After a change of strategy, the fields pass to the new manager.
	if past := fields.OwnerOfAnnotation(owners, markerKey(r.name)); past >= 0 && fields.Find(owners, manager) < 0 &&
		owners[past].Applied && isWorkManager(owners[past].Manager) {
		patch = append(patch, kube.Operation{Op: "replace", Path: ownerPointer(past) + "/manager", Value: manager})
	}
	// The agent's plain patches, of marks or by clearWay, are to own nothing.
	if i := slices.IndexFunc(owners, func(o fields.Owner) bool { return !o.Applied && o.Manager == kube.DefaultManager() }); i >= 0 && len(owners) > 1 {
		patch = append(patch, kube.Operation{Op: "remove", Path: ownerPointer(i)})
	}
	if len(patch) == 1 {
		return nil
	}
	written, err := objects(r.client, *it.api, it.id.namespace).Patch(ctx, it.id.name, types.JSONPatchType, patch)
	if err == nil {
		r.sawWritten(it, written)
	}
	return err
}

func ownerPointer(index int) string { return "/metadata/managedFields/" + strconv.Itoa(index) }
