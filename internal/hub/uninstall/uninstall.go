// Package uninstall lets the deletion of one of the hub's CRDs finish, by
// removing our finalizers from its objects. No workload is deleted in that
// case, so the finalizers have nothing to wait for.
//
// It is a controller of its own because the others cannot be relied on then: they
// may need a CRD that is already gone, and a work's agent may be offline.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/hub/detachcontroller"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// kind is a resource whose objects carry one of our finalizers.
type kind struct {
	kube.Type[*metav1.PartialObjectMetadata]
	finalizer string
	// prepare, if set, must succeed before an object's finalizer is removed.
	prepare func(ctx context.Context, client *kube.Client, name string) error
}

var kinds = []kind{
	{Type: kube.Metadata(kube.Deliveries), finalizer: v1alpha1.FinalizerWorks},
	{Type: kube.Metadata(kube.GitRepos), finalizer: v1alpha1.FinalizerWorks},
	{Type: kube.Metadata(kube.ManifestWorks), finalizer: workv1.ManifestWorkFinalizer},
	{
		Type: kube.Metadata(kube.ManagedClusters), finalizer: clusterv1.ManagedClusterFinalizer,
		prepare: detachcontroller.LeaveWorksBehind,
	},
}

// New returns the controller's loop, keyed by the name of a CRD.
func New(hub *state.Hub) *reconcile.Loop {
	var loop *reconcile.Loop
	byCRD := map[string]kind{}
	for _, k := range kinds {
		byCRD[k.CRDName()] = k
		watch := state.Watch(hub, kube.CRDs, kube.Named(k.CRDName()))
		watch.OnChange(func(change kube.Change[*metav1.PartialObjectMetadata]) {
			if change.New.DeletionTimestamp != nil {
				loop.Add(change.New.Name)
			}
		})
	}
	options := reconcile.Options{Name: "uninstall", Workers: len(kinds), Log: hub.Log}
	loop = reconcile.New(options, func(ctx context.Context, crd string) (time.Duration, error) {
		return byCRD[crd].removeFinalizers(ctx, hub.Client)
	})
	return loop
}

// removeFinalizers removes our finalizer from each object that Kubernetes has begun
// to delete. It asks to be called again if Kubernetes has not reached them all.
func (k kind) removeFinalizers(ctx context.Context, client *kube.Client) (again time.Duration, err error) {
	api := k.On(client)
	objects, err := api.List(ctx, kube.Selector{})
	if err != nil {
		return 0, unlessMissing(fmt.Errorf("list %s: %w", k.Resource, err))
	}
	// The watch may lag, and these may be the objects of a CRD that was installed again.
	if intact, err := api.IntactSince(ctx, nil); intact || err != nil {
		return 0, err
	}
	var errs []error
	for _, obj := range objects {
		switch {
		case obj.DeletionTimestamp == nil:
			again = time.Second
		case slices.Contains(obj.Finalizers, k.finalizer):
			if err := k.removeFinalizer(ctx, client, obj); err != nil {
				errs = append(errs, fmt.Errorf("remove the finalizer of %s %s: %w", k.Kind, obj.Name, err))
			}
		}
	}
	return again, errors.Join(errs...)
}

func (k kind) removeFinalizer(ctx context.Context, client *kube.Client, obj *metav1.PartialObjectMetadata) error {
	if k.prepare != nil {
		if err := k.prepare(ctx, client, obj.Name); err != nil {
			return err
		}
	}
	_, err := k.On(client).In(obj.Namespace).SetFinalizer(ctx, obj, k.finalizer, false)
	return unlessMissing(err)
}

func unlessMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
