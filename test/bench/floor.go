package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

// floorCommand, as the first argument, makes this program the floor.
const floorCommand = "floor-agent"

// The values of -floor-writes.
const (
	plainWrites = "plain"
	applyWrites = "apply"
)

// floorAgent makes the writes that the protocol demands, each as early as the
// protocol allows, and nothing else. It reads no object, survives no failure
// and repairs nothing: no real agent can do less.
type floorAgent struct {
	cluster     *kube.Client
	discovery   *kube.Discovery
	hubWorks    kube.Resource[*encoded]
	inventories kube.Resource[*encoded]
	works       *kube.Cache[*floorWork]
	hubHash     string
	plain       bool

	mu         sync.Mutex
	deliveries map[string]*delivery // by the work's name
}

// floorWork is all that the floor decodes of a work.
type floorWork struct {
	floorWorkMeta `json:"metadata"`
	Spec          struct {
		Workload struct {
			Manifests []manifest `json:"manifests"`
		} `json:"workload"`
	} `json:"spec"`
}

type floorWorkMeta struct {
	kube.Meta
	Generation        int64        `json:"generation"`
	DeletionTimestamp *metav1.Time `json:"deletionTimestamp"`
}

// delivery is what the floor last wrote for a work.
type delivery struct {
	generation int64
	objects    []workv1.AppliedManifestResourceMeta
}

// runFloor takes the hub's kubeconfig and address, the cluster's kubeconfig, and the value of -floor-writes.
func runFloor(ctx context.Context, args []string) error {
	if len(args) != 4 {
		return errors.New(floorCommand + " is started by the benchmark: run that with -subjects floor")
	}
	hubConfig, err := kube.ConfigFlags{Kubeconfig: args[0]}.Config()
	if err != nil {
		return err
	}
	hubConfig.Host = args[1]
	hub, err := kube.New(hubConfig, kube.Options{})
	if err != nil {
		return err
	}
	cluster, err := kube.ConfigFlags{Kubeconfig: args[2]}.Client(kube.Options{})
	if err != nil {
		return err
	}
	f := &floorAgent{
		cluster: cluster, discovery: kube.NewDiscovery(cluster), plain: args[3] == plainWrites,
		hubWorks:    kube.As[*encoded](kube.Metadata(kube.ManifestWorks)).On(hub).In(clusterName),
		inventories: kube.As[*encoded](kube.Metadata(kube.AppliedManifestWorks)).On(cluster),
		hubHash:     fmt.Sprintf("%x", sha256.Sum256([]byte(hub.Host()))), deliveries: map[string]*delivery{},
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	loop := reconcile.New(
		reconcile.Options{Name: floor, Workers: kube.DefaultMaxInFlight},
		func(ctx context.Context, name string) (time.Duration, error) {
			if err := f.reconcile(ctx, name); err != nil {
				fail(fmt.Errorf("work %s: %w", name, err))
			}
			return 0, nil
		},
	)
	f.works = kube.NewCache(kube.As[*floorWork](kube.ManifestWorks).On(hub).In(clusterName), kube.CacheOptions[*floorWork]{
		OnChange: func(change kube.Change[*floorWork]) { loop.Add(change.New.Name) },
	})
	reconcile.RunAll(ctx, f.works.Run, func(ctx context.Context) { loop.Run(ctx) })
	return context.Cause(ctx)
}

func (f *floorAgent) reconcile(ctx context.Context, name string) (err error) {
	f.mu.Lock()
	last := f.deliveries[name]
	f.mu.Unlock()

	work := f.works.Get(clusterName, name)
	switch {
	case work == nil:
	case work.DeletionTimestamp != nil:
		if last != nil {
			last, err = nil, f.remove(ctx, name, last)
		}
	case last == nil || last.generation < work.Generation:
		last, err = f.deliver(ctx, work, last == nil)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.deliveries[name] = last
	return err
}

func (f *floorAgent) deliver(ctx context.Context, work *floorWork, first bool) (*delivery, error) {
	inventory := &workv1.AppliedManifestWork{
		TypeMeta: metav1.TypeMeta{APIVersion: workv1.GroupVersion.String(), Kind: f.inventories.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: f.hubHash + "-" + work.Name, Finalizers: []string{workv1.AppliedManifestWorkFinalizer},
		},
		Spec: workv1.AppliedManifestWorkSpec{HubHash: f.hubHash, AgentID: floor, ManifestWorkName: work.Name},
	}
	var stored *encoded
	reported := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{
		Name: work.Name, ResourceVersion: work.ResourceVersion, Finalizers: []string{workv1.ManifestWorkFinalizer},
	}}
	if first {
		if err := together(
			func() (err error) {
				reported.ResourceVersion, err = setFinalizers(ctx, f.hubWorks, work.Name, reported.Finalizers...)
				return err
			},
			func() (err error) {
				stored, err = f.inventories.Create(ctx, &encoded{body: encode(inventory)})
				return err
			},
		); err != nil {
			return nil, err
		}
	}
	objects, err := f.writeAll(ctx, work.Spec.Workload.Manifests, first)
	if err != nil {
		return nil, err
	}
	// The work's status goes first, since that is what a user waits for.
	reported.Status = statusOf(work, objects)
	_, err = f.hubWorks.Replace(ctx, work.Name, reported, "status")
	if err == nil && first {
		inventory.ResourceVersion, inventory.Status.AppliedResources = stored.ResourceVersion, objects
		stored.body = encode(inventory)
		_, err = f.inventories.Update(ctx, stored, "status")
	}
	return &delivery{work.Generation, objects}, err
}

func (f *floorAgent) remove(ctx context.Context, name string, last *delivery) error {
	inventory := f.hubHash + "-" + name
	if err := together(
		func() error { return f.deleteAll(ctx, last.objects) },
		func() error {
			_, err := f.inventories.Delete(ctx, inventory, "")
			return err
		},
	); err != nil {
		return err
	}
	if _, err := setFinalizers(ctx, f.inventories, inventory); err != nil {
		return err
	}
	_, err := setFinalizers(ctx, f.hubWorks, name)
	return err
}

func statusOf(work *floorWork, objects []workv1.AppliedManifestResourceMeta) workv1.ManifestWorkStatus {
	conditions := func(applied, available string) []metav1.Condition {
		// A fixed time, because a condition that stays true keeps its own.
		c := metav1.Condition{
			Status: metav1.ConditionTrue, ObservedGeneration: work.Generation, LastTransitionTime: floorStart,
		}
		both := []metav1.Condition{c, c}
		both[0].Type, both[0].Reason = workv1.WorkApplied, applied
		both[1].Type, both[1].Reason = workv1.WorkAvailable, available
		return both
	}
	status := workv1.ManifestWorkStatus{Conditions: conditions("AppliedManifestWorkComplete", "ResourcesAvailable")}
	for i, o := range objects {
		status.ResourceStatus.Manifests = append(status.ResourceStatus.Manifests, workv1.ManifestCondition{
			ResourceMeta: workv1.ManifestResourceMeta{
				Ordinal: int32(i), Group: o.Group, Version: o.Version, Kind: work.Spec.Workload.Manifests[i].Kind,
				Resource: o.Resource, Namespace: o.Namespace, Name: o.Name,
			},
			Conditions: conditions(workv1.AppliedManifestComplete, "ResourceAvailable"),
		})
	}
	return status
}

var floorStart = metav1.Now()

func setFinalizers(
	ctx context.Context, resource kube.Resource[*encoded], name string, finalizers ...string,
) (version string, err error) {
	return set(ctx, resource, name, "/metadata/finalizers", append([]string{}, finalizers...))
}

// set writes one field, and returns the object's new version.
func set(
	ctx context.Context, resource kube.Resource[*encoded], name, path string, value any, subresource ...string,
) (version string, err error) {
	written, err := resource.Patch(
		ctx,
		name,
		types.JSONPatchType,
		[]kube.Operation{{Op: "add", Path: path, Value: value}},
		subresource...)
	if err != nil {
		return "", err
	}
	return written.ResourceVersion, nil
}

func together(jobs ...func() error) error {
	return each(context.Background(), jobs, len(jobs),
		func(_ context.Context, _ int, job func() error) error { return job() })
}
