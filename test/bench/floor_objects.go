package main

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// writeAll writes the namespaces, and then all else at once.
func (f *floorAgent) writeAll(
	ctx context.Context, manifests []manifest, first bool,
) ([]workv1.AppliedManifestResourceMeta, error) {
	objects := make([]workv1.AppliedManifestResourceMeta, len(manifests))
	for _, namespaces := range []bool{true, false} {
		var stage []int
		for i, m := range manifests {
			if (m.Kind == kube.Namespaces.Kind) == namespaces {
				stage = append(stage, i)
			}
		}
		err := each(ctx, stage, kube.DefaultMaxInFlight, func(ctx context.Context, _, i int) (err error) {
			objects[i], err = f.write(ctx, manifests[i], first)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (f *floorAgent) write(
	ctx context.Context, m manifest, first bool,
) (entry workv1.AppliedManifestResourceMeta, err error) {
	resource, err := resourceOf[*encoded](ctx, f.cluster, f.discovery, m)
	if err != nil {
		return entry, err
	}
	resource.MetadataOnly = true
	resource = resource.In(m.Metadata.Namespace)

	object := &encoded{identity: identity{Meta: m.Metadata}, body: m.body}
	switch {
	case f.plain && first:
		object, err = resource.Create(ctx, object)
	case f.plain && resource.Group != inputGroup: // A custom resource takes no update without a resource version.
		object, err = resource.Update(ctx, object)
	default:
		object, _, err = resource.Apply(ctx, object.Name, m.body, kube.ApplyOptions{FieldManager: floor, Force: true})
	}
	if err != nil {
		return entry, err
	}
	return workv1.AppliedManifestResourceMeta{
		ResourceIdentifier: workv1.ResourceIdentifier{
			Group: resource.Group, Resource: resource.Resource, Namespace: object.Namespace, Name: object.Name,
		},
		Version: resource.Version,
		UID:     string(object.UID),
	}, nil
}

func (f *floorAgent) deleteAll(ctx context.Context, objects []workv1.AppliedManifestResourceMeta) error {
	return each(
		ctx,
		objects,
		kube.DefaultMaxInFlight,
		func(ctx context.Context, _ int, o workv1.AppliedManifestResourceMeta) error {
			resource := kube.Type[*encoded]{
				Group: o.Group, Version: o.Version, Resource: o.Resource,
			}.On(f.cluster).
				In(o.Namespace)
			_, err := resource.Delete(ctx, o.Name, types.UID(o.UID))
			return err
		},
	)
}
