package prune

import (
	"context"
	"slices"
	"strings"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/fields"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/live"
	"github.com/spokelet/spokelet/pkg/work/metrics"
	"github.com/spokelet/spokelet/pkg/work/object"
)

type releaseOptions struct {
	// shared says that another work goes on with the object.
	shared bool
	// removeFields removes the fields that only this work declared, because the object has moved to another.
	removeFields bool
}

// release takes the work's marker off an object that stays, and the label too if no other work has a marker there.
func (p *Pruner) release(ctx context.Context, t *target, obj *live.Object, opts releaseOptions) (err error) {
	// Another inventory of a work of the same name goes on with the same marker.
	others := p.inventory.OtherListings(t.UID)
	if slices.ContainsFunc(
		p.inventory.Predecessors(),
		func(name string) bool { return inventory.ListedBy(others, name) },
	) {
		return nil
	}
	work := p.inventory.Work
	if opts.removeFields && fields.Find(obj.Owners, object.FieldManager(work)) >= 0 {
		if obj, err = p.removeOwnFields(ctx, t, obj); err != nil {
			return err
		}
	}
	if patch := releasePatch(obj, work, opts.shared); len(patch) > 0 {
		patch = append(kube.AtVersion(obj.ResourceVersion), patch...)
		written, err := p.view.Objects(t.watch.API, t.Namespace).Patch(ctx, t.Name, types.JSONPatchType, patch)
		if err != nil {
			return err
		}
		p.view.Wrote(t.watch, written)
	}
	metrics.Removals.WithLabelValues("released").Inc()
	p.log.Debug("released", zap.String("work", work), zap.Stringer("object", t.ID))
	return nil
}

// removeOwnFields applies an empty manifest, which makes the API server remove the fields that only this work owns.
func (p *Pruner) removeOwnFields(ctx context.Context, t *target, obj *live.Object) (*live.Object, error) {
	api := t.watch.API
	type metadata struct {
		Name            string    `json:"name"`
		ResourceVersion string    `json:"resourceVersion"`
		UID             types.UID `json:"uid"`
	}
	empty := struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metadata `json:"metadata"`
	}{Metadata: metadata{t.Name, obj.ResourceVersion, t.UID}}
	empty.SetGroupVersionKind(schema.GroupVersionKind{Group: api.Group, Version: api.Version, Kind: api.Kind})

	options := kube.ApplyOptions{FieldManager: object.FieldManager(p.inventory.Work)}
	written, _, err := p.view.Objects(api, t.Namespace).Apply(ctx, t.Name, empty, options)
	switch {
	case apierrors.IsInvalid(err):
		return obj, nil // the object cannot do without those fields, so they stay
	case err != nil:
		return nil, err
	}
	return p.view.Wrote(t.watch, written), nil
}

func releasePatch(obj *live.Object, work string, shared bool) (patch []kube.Operation) {
	remove := func(path string) { patch = append(patch, kube.Operation{Op: "remove", Path: path}) }
	escape := strings.NewReplacer("/", "~1").Replace
	otherMarkers := len(obj.Markers)
	if key := obj.MarkerOf(work).Key; key != "" {
		otherMarkers--
		remove("/metadata/annotations/" + escape(key))
	}
	if otherMarkers == 0 && obj.Labelled {
		remove("/metadata/labels/" + escape(v1alpha1.LabelDelivered))
	}
	if entry := fields.Find(obj.Owners, object.FieldManager(work)); shared && entry >= 0 && len(obj.Owners) > 1 {
		// A field manager that never writes again would keep the other work from ever removing a field that both own.
		remove(fields.Pointer(entry))
	}
	return patch
}
