package machine

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/machine/cloud"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

// replace deletes an outdated node's instance, but only when its successor
// could join, and of a cluster's working nodes only one at a time.
func (p *pass) replace(ctx context.Context) (outcome, error) {
	_, why := p.controlPlane()
	if why == "" && p.m.Status.Instance.Joined && !p.m.Status.Replacing {
		if name := firstName(p.machinesOf(p.m.Spec.ClusterName), func(m *v1alpha1.GCEMachine) bool { return m.Status.Replacing }); name != "" {
			why = fmt.Sprintf("The node %s is being replaced.", name)
		}
	}
	if why != "" {
		return outcome{reasonOutdated, "The instance stays for now. " + why, instancePoll}, nil
	}
	p.m.Status.Replacing = true
	return p.destroy(ctx)
}

// destroy deletes the machine's own instance.
func (p *pass) destroy(ctx context.Context) (outcome, error) {
	if p.isControlPlane() {
		if held, err := p.held(ctx); held.reason != "" || err != nil {
			return held, err
		}
	}
	err := p.save(ctx)
	if in := p.m.Status.Instance; err == nil {
		in.Operation, err = p.compute.Delete(ctx, place(in), in.ID)
	}
	if cloud.NotFound(err) {
		err = nil
	}
	return p.underWay(), err
}

// held returns why a control plane and its cluster must stay, if they must.
func (p *pass) held(ctx context.Context) (outcome, error) {
	machines, err := kube.GCEMachines.On(p.hub.Client).List(ctx, kube.Selector{})
	node := firstName(machines, func(m *v1alpha1.GCEMachine) bool {
		return m.Spec.ClusterName == p.m.Spec.ClusterName && m.Spec.Role == v1alpha1.Node && m.Status.Instance != nil
	})
	if err != nil {
		return outcome{}, err
	}
	if node == "" {
		return p.heldByWorks(ctx)
	}
	return outcome{reason: reasonHasNodes, message: fmt.Sprintf("The control plane stays while it has nodes, such as %s. Delete their machines.", node)}, nil
}

func (p *pass) heldByWorks(ctx context.Context) (outcome, error) {
	if p.m.Annotations[v1alpha1.AnnotationDestroyWorkloads] == "true" {
		return outcome{}, nil
	}
	works, err := p.clusterWorks().List(ctx, kube.Selector{Labels: "!" + v1alpha1.LabelMachine})
	// Until its cluster is admitted, the works under that name are another's, or have reached none.
	if err != nil || !p.m.Status.Instance.Joined && !brought(p.m, p.cluster()) {
		return outcome{}, err
	}
	if len(works) > 0 {
		return outcome{reason: reasonHasWorkloads, message: fmt.Sprintf(
			"The control plane stays while its cluster has works, such as %s, whose workloads would end with it. Delete them, or annotate this machine with %s=true.",
			works[0].Name, v1alpha1.AnnotationDestroyWorkloads)}, nil
	}
	if intact, err := kube.ManifestWorks.On(p.hub.Client).IntactSince(ctx, p.m.DeletionTimestamp); intact || err != nil {
		return outcome{}, err
	}
	return outcome{reason: reasonHasWorkloads, message: fmt.Sprintf(
		"The control plane stays because the ManifestWork CRD was deleted, so its cluster may have workloads that no "+
			"work shows. To delete it anyway, annotate this machine with %s=true.", v1alpha1.AnnotationDestroyWorkloads)}, nil
}

// gone deals with an instance that was created and is no longer the machine's.
// other is what has its name now, if anything does.
func (p *pass) gone(ctx context.Context, other *cloud.Instance) (outcome, error) {
	in := p.m.Status.Instance
	cleared := outcome{reasonWaiting, "The machine has no instance.", atOnce}
	switch {
	case other != nil && other.ID == in.ID:
		// Someone took the label off. It still runs, so its Node or its cluster stays.
		if !p.deleting() {
			return outcome{}, errForeign
		}
		return cleared, p.drop(ctx)
	case !p.isControlPlane():
		if err := p.removeNode(ctx); err != nil {
			return outcome{}, err
		}
		return cleared, p.drop(ctx)
	}
	in.InternalIP, in.ExternalIP = "", ""
	if !p.deleting() {
		return outcome{reasonLost, "The instance is gone, and the cluster's state with it, so it is not created again. Delete this machine and its nodes.", instancePoll}, nil
	}
	if held, err := p.held(ctx); held.reason != "" || err != nil {
		return held, err
	}
	// First, so that no cluster is admitted after the look for one.
	if err := p.revoke(ctx); err != nil {
		return outcome{}, err
	}
	if err := p.removeCluster(ctx); err != nil {
		return outcome{}, err
	}
	p.m.Status.Instance = nil
	return cleared, nil
}

// removeCluster deletes the ManagedCluster, if this control plane brought it, and its nodes' works.
func (p *pass) removeCluster(ctx context.Context) error {
	clusters, name := kube.ManagedClusters.On(p.hub.Client), p.m.Spec.ClusterName
	cluster, err := clusters.Get(ctx, name)
	if err != nil || !brought(p.m, cluster) {
		return unlessMissing(err)
	}
	works, err := p.clusterWorks().List(ctx, kube.Selector{Labels: v1alpha1.LabelMachine})
	if err != nil {
		return err
	}
	for _, work := range works {
		if err := p.deleteWork(ctx, work.Name, true); err != nil {
			return err
		}
	}
	_, err = clusters.Delete(ctx, name, cluster.UID)
	return unlessMissing(err)
}

// drop forgets an attempt that has left no instance.
func (p *pass) drop(ctx context.Context) error {
	if err := p.revoke(ctx); err != nil {
		return err
	}
	p.m.Status.Instance = nil
	return nil
}

// finish lets a machine without an instance go.
func (p *pass) finish(ctx context.Context) (outcome, error) {
	found, err := p.look(ctx, p.attempt())
	if cloud.Closed(err) {
		found, err = p.elsewhere(ctx, p.m.Spec.Project) // only its zone may be mistyped
	}
	// A machine whose project was mistyped must not stay for good.
	switch {
	case err != nil && !cloud.Closed(err):
		return outcome{}, err
	case p.owns(found):
		return p.resume(found), nil
	}
	if err := p.revoke(ctx); err != nil {
		return outcome{}, err
	}
	return outcome{}, p.removeFinalizer(ctx)
}

func (p *pass) removeFinalizer(ctx context.Context) error {
	_, err := kube.GCEMachines.On(p.hub.Client).SetFinalizer(ctx, p.m, v1alpha1.Finalizer, false)
	if unlessMissing(err) != nil {
		return fmt.Errorf("remove the finalizer: %w", err)
	}
	p.m = nil
	return nil
}

// firstName returns the least name of the machines that match, or "".
func firstName(machines []*v1alpha1.GCEMachine, match func(*v1alpha1.GCEMachine) bool) string {
	var names []string
	for _, m := range machines {
		if match(m) {
			names = append(names, m.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

func unlessMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
