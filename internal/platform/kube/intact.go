package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IntactSince asks the API server whether the resource's CRD, and its namespace
// if In named one, have existed since a time and are not being deleted.
//
// Kubernetes deletes objects along with their CRD or their namespace, and
// nothing on an object tells that from a user's deletion. So whoever would
// delete something because an object is being deleted must first call this with
// the object's deletionTimestamp, and go on only if the answer is true.
//
// The time matters because a CRD or a namespace can be forced to go before its
// objects have. They stay in etcd, and reappear when it is created again.
// With a nil time, only the present counts.
func (r Resource[T]) IntactSince(ctx context.Context, since *metav1.Time) (bool, error) {
	intact, err := existsSince(ctx, CRDs.On(r.client), r.CRDName(), since)
	if !intact || r.namespace == "" {
		return intact, err
	}
	return existsSince(ctx, Metadata(Namespaces).On(r.client), r.namespace, since)
}

func existsSince(
	ctx context.Context, api Resource[*metav1.PartialObjectMetadata], name string, since *metav1.Time,
) (bool, error) {
	obj, err := api.Get(ctx, name)
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("read %s %s: %w", api.Kind, name, err)
	}
	return Intact(obj, since), nil
}

// Intact is IntactSince for a CRD or a namespace that has just been read. obj is nil if that is gone.
func Intact(obj *metav1.PartialObjectMetadata, since *metav1.Time) bool {
	return obj != nil && obj.DeletionTimestamp == nil && !since.Before(&obj.CreationTimestamp)
}
