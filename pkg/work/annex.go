package work

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// LeftByStock reports a stock agent's inventory that the agent of a hub is to
// take over. Those of Spokelet's other agents have a record from the start.
func LeftByStock(inventory *workv1.AppliedManifestWork, hubHash string) bool {
	if taker := inventory.Annotations[v1alpha1.AnnotationFromStock]; taker != "" {
		return taker == hubHash
	}
	return !hasRecord(inventory) && hubHash != "" && inventory.Spec.HubHash == hubHash
}

func hasRecord(inventory *workv1.AppliedManifestWork) bool {
	return inventory.Annotations[v1alpha1.AnnotationRecord] != ""
}

// belongsTo reports whether an inventory is an agent's to look after.
func belongsTo(inventory *workv1.AppliedManifestWork, agentID, hubHash string) bool {
	return inventory.Spec.AgentID == agentID || LeftByStock(inventory, hubHash)
}

// find is an object that an inventory lists or owns, or that its work declares.
type find struct {
	entry
	listed  bool
	objects kube.Resource[*metav1.PartialObjectMetadata]
	// live is nil if the object is absent.
	live *metav1.PartialObjectMetadata
}

// annex makes another agent's inventory this one's. It removes the
// ownerReferences through which Kubernetes would delete the objects along with
// it. They also show what a stock agent may delete, so that is recorded first.
func (r *run) annex(ctx context.Context, stored *workv1.AppliedManifestWork) error {
	if hasRecord(stored) && stored.Spec.AgentID == r.opts.AgentID && stored.Annotations[v1alpha1.AnnotationFromStock] == "" {
		return nil
	}
	r.fromStock = r.fromStock || LeftByStock(stored, r.hubHash)
	var finds []*find
	for _, e := range entriesOf(stored) {
		finds = append(finds, &find{entry: e, listed: true})
	}
	for _, it := range r.items {
		// A stock agent lists an object only after it has written it.
		if it.resolved() && !lists(stored, it.id) {
			finds = append(finds, &find{entry: entry{objectID: it.id, version: it.api.Version}})
		}
	}
	named := finds
	unlisted, err := r.straysOf(ctx, stored)
	if err != nil {
		return err
	}
	// What nothing names may have copied its ownerReference, so it only loses that, and is never deleted.
	for _, e := range unlisted {
		if !slices.ContainsFunc(named, func(f *find) bool { return f.objectID == e.objectID }) {
			finds = append(finds, &find{entry: e})
		}
	}
	if err := eachFind(finds, "read", func(f *find) error { return r.lookUp(ctx, f) }); err != nil {
		return err
	}
	for _, f := range named {
		r.judge(stored, f)
	}

	next := withAnnotation(stored, v1alpha1.AnnotationFromStock, r.hubHash)
	next.Spec.AgentID, next.Annotations[v1alpha1.AnnotationRecord] = r.opts.AgentID, r.record(v1alpha1.RecordOf(stored), r.ledger.list(r.key))
	if next.DeletionTimestamp == nil && !slices.Contains(next.Finalizers, workv1.AppliedManifestWorkFinalizer) {
		next.Finalizers = append(slices.Clip(next.Finalizers), workv1.AppliedManifestWorkFinalizer)
	}
	stored, err = r.writeInventory(ctx, next)
	if err != nil {
		return err
	}
	if err := eachFind(finds, "remove the stock agent's ownerReference from", func(f *find) error { return f.disown(ctx, stored.UID) }); err != nil {
		return err
	}
	if _, err := r.writeInventory(ctx, withAnnotation(stored, v1alpha1.AnnotationFromStock, "")); err != nil {
		return err
	}
	r.log.Info("took over another agent's AppliedManifestWork", zap.String("work", r.name), zap.Int("objects", len(r.ledger.list(r.key))))
	return nil
}

func lists(inventory *workv1.AppliedManifestWork, id objectID) bool {
	return slices.ContainsFunc(inventory.Status.AppliedResources, func(listed workv1.AppliedManifestResourceMeta) bool {
		return listed.ResourceIdentifier == id.identifier()
	})
}

// withAnnotation returns a copy of a cached inventory. An empty value removes the annotation.
func withAnnotation(inventory *workv1.AppliedManifestWork, key, value string) *workv1.AppliedManifestWork {
	next := *inventory
	next.Annotations = map[string]string{}
	maps.Copy(next.Annotations, inventory.Annotations)
	if next.Annotations[key] = value; value == "" {
		delete(next.Annotations, key)
	}
	return &next
}

// eachFind returns the first failure of do, for which an absent object is none.
func eachFind(finds []*find, action string, do func(*find) error) error {
	errs := make(chan error, len(finds))
	together(finds, func(f *find) {
		err := do(f)
		if err == nil || apierrors.IsNotFound(err) || errors.Is(err, kube.ErrUnserved) {
			return
		}
		if f.group == "" && f.resource == "secrets" {
			err = withoutValues(err)
		}
		errs <- fmt.Errorf("%s %s: %w", action, f.objectID, err)
	})
	close(errs)
	return <-errs
}

func (a *Agent) lookUp(ctx context.Context, f *find) error {
	api, err := a.discovery.Resource(ctx, f.group, f.version, f.resource)
	if err != nil {
		return err
	}
	if f.objects = kube.Metadata(kube.Typed[*observed](api)).On(a.local); api.Namespaced {
		f.objects = f.objects.In(f.namespace)
	}
	f.live, err = f.objects.Get(ctx, f.name)
	return err
}

// judge enters in the ledger whether a stock agent created an object.
func (r *run) judge(stored *workv1.AppliedManifestWork, f *find) {
	if f.live == nil {
		return
	}
	e, held := r.ledger.get(r.key, f.objectID)
	// A stock agent owns all that it writes, except what the work orphans.
	owned := f.ownerIndex(stored.UID) >= 0
	orphaned := !hasRecord(stored) && stored.Spec.AgentID != r.opts.AgentID && r.work != nil && f.live.UID == e.uid &&
		v1alpha1.Orphans(r.work.Spec.DeleteOption, f.identifier()) && !configFor(r.work.Spec.ManifestConfigs, f.objectID).is(workv1.UpdateStrategyTypeReadOnly)
	if !owned && !orphaned || f.listed && !held {
		return
	}
	known := hasRecord(stored) && e.adopted && e.uid == f.live.UID
	e.objectID, e.version, e.uid = f.objectID, f.version, f.live.UID
	e.adopted = known || f.live.CreationTimestamp.Before(&stored.CreationTimestamp)
	r.ledger.put(r.key, e)
}

func (f *find) ownerIndex(owner types.UID) int {
	return slices.IndexFunc(f.live.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}

func (f *find) disown(ctx context.Context, owner types.UID) (err error) {
	for try := 1; f.live != nil && f.ownerIndex(owner) >= 0; try++ {
		remove := kube.Operation{Op: "remove", Path: fmt.Sprint("/metadata/ownerReferences/", f.ownerIndex(owner))}
		_, err = f.objects.Patch(ctx, f.name, types.JSONPatchType, append(kube.AtVersion(f.live.ResourceVersion), remove))
		// Where another work has just removed its own, the index is out of range.
		if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) || try == raceTries {
			return err
		}
		if f.live, err = f.objects.Get(ctx, f.name); err != nil {
			return err
		}
	}
	return nil
}
