package stock

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/desired"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/live"
	"github.com/spokelet/spokelet/pkg/work/object"
)

// Takeover makes other agents' inventories this agent's. One Takeover serves
// all inventories of a cluster, and its zero value is ready to use.
type Takeover struct {
	mu sync.Mutex
	// unlisted has the result of the search for unlisted objects, by the UID of their inventory.
	unlisted map[types.UID][]inventory.Entry
}

// Work is what the hub declares for an inventory. It is zero if the work has vanished.
type Work struct {
	Objects      []desired.Object
	DeleteOption *workv1.DeleteOption
}

// candidate is an object that may have an ownerReference to the inventory.
type candidate struct {
	inventory.Entry
	// listed says that the stored inventory lists the object.
	listed bool
	// live is nil if the object is absent.
	live *metav1.PartialObjectMetadata
}

// Run takes an inventory over, unless it is already this agent's. Call inv.Recover first.
func (t *Takeover) Run(ctx context.Context, view *live.View, inv *inventory.Inventory, work Work) error {
	stored := inv.Stored()
	if stored == nil || !mayOwnObjects(stored) && stored.Spec.AgentID == inv.Store.AgentID {
		return nil
	}
	known := knownObjects(stored, work.Objects)
	unlisted, err := t.unlistedObjects(ctx, view, inv.Store, stored)
	if err != nil {
		return err
	}
	all := slices.Clone(known)
	for _, e := range unlisted {
		// Such an object may have copied the ownerReference from another. So it
		// only loses the reference, and is never listed or deleted.
		if !slices.ContainsFunc(known, func(c *candidate) bool { return c.ID == e.ID }) {
			all = append(all, &candidate{Entry: e})
		}
	}
	err = reconcile.ForEach(all, func(c *candidate) (err error) {
		c.live, err = view.GetMetadata(ctx, c.ID, c.Version)
		return err
	})
	if err != nil {
		return err
	}
	declared := desired.ByID(work.Objects)
	for _, c := range known {
		// A stock agent puts its ownerReference on all that it writes, except what the work orphans.
		orphaned := !inventory.HasRecord(stored) && stored.Spec.AgentID != inv.Store.AgentID &&
			object.Orphans(work.DeleteOption, c.Identifier()) && (declared[c.ID] == nil || !declared[c.ID].ReadOnly)
		c.listIfDelivered(inv, stored, orphaned)
	}

	if err := inv.Annotate(ctx, v1alpha1.AnnotationFromStock, inv.Store.HubHash); err != nil {
		return err
	}
	if err := reconcile.ForEach(
		all,
		func(c *candidate) error { return c.removeOwner(ctx, view, stored.UID) },
	); err != nil {
		return err
	}
	if err := inv.Annotate(ctx, v1alpha1.AnnotationFromStock, ""); err != nil {
		return err
	}
	inv.Store.Log.Info("took over another agent's AppliedManifestWork",
		zap.String("work", inv.Work), zap.Int("objects", len(inv.Entries())))
	return nil
}

// knownObjects returns the objects that the inventory lists or its work declares.
// A stock agent lists an object only after writing it, so the list can lack some.
func knownObjects(stored *workv1.AppliedManifestWork, declared []desired.Object) (known []*candidate) {
	for _, e := range inventory.EntriesOf(stored) {
		known = append(known, &candidate{Entry: e, listed: true})
	}
	for _, o := range declared {
		if o.Resolved && !lists(stored, o.ID) {
			known = append(known, &candidate{Entry: inventory.Entry{ID: o.ID, Version: o.API.Version}})
		}
	}
	return known
}

func lists(stored *workv1.AppliedManifestWork, id object.ID) bool {
	return slices.ContainsFunc(stored.Status.AppliedResources, func(listed workv1.AppliedManifestResourceMeta) bool {
		return listed.ResourceIdentifier == id.Identifier()
	})
}

// listIfDelivered lists the object if the stock agent delivered it. It counts
// as created by the work unless it is older than the inventory.
func (c *candidate) listIfDelivered(inv *inventory.Inventory, stored *workv1.AppliedManifestWork, orphaned bool) {
	if c.live == nil {
		return
	}
	e, listed := inv.Get(c.ID)
	same := e.UID == c.live.UID
	if delivered := c.ownerIndex(stored.UID) >= 0 || orphaned && same; !delivered || c.listed && !listed {
		return
	}
	// A record from before a return to the stock agent knows better than the object's age.
	knownAdopted := inventory.HasRecord(stored) && same && e.Origin == inventory.Adopted
	e.ID, e.Version, e.UID, e.Origin = c.ID, c.Version, c.live.UID, inventory.Created
	if knownAdopted || c.live.CreationTimestamp.Before(&stored.CreationTimestamp) {
		e.Origin = inventory.Adopted
	}
	inv.Put(e)
}

func (c *candidate) ownerIndex(owner types.UID) int {
	return slices.IndexFunc(c.live.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}

// removeOwner removes the object's ownerReference to owner, if it has one.
func (c *candidate) removeOwner(ctx context.Context, view *live.View, owner types.UID) error {
	for try := 1; c.live != nil && c.ownerIndex(owner) >= 0; try++ {
		remove := kube.Operation{Op: "remove", Path: fmt.Sprint("/metadata/ownerReferences/", c.ownerIndex(owner))}
		api, err := view.Discovery.Resource(ctx, c.Group, c.Version, c.Resource)
		if err == nil {
			patch := append(kube.AtVersion(c.live.ResourceVersion), remove)
			_, err = view.Metadata(api, c.Namespace).Patch(ctx, c.Name, types.JSONPatchType, patch)
		}
		// If another work has just removed its own reference, the index is out of range and the patch invalid.
		switch raced := apierrors.IsConflict(err) || apierrors.IsInvalid(err); {
		case err == nil, apierrors.IsNotFound(err):
			return nil
		case !raced || try == live.RaceTries:
			return fmt.Errorf("remove the stock agent's ownerReference from %s: %w", c.ID, c.Redact(err))
		}
		if c.live, err = view.GetMetadata(ctx, c.ID, c.Version); err != nil {
			return err
		}
	}
	return nil
}
