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

// replace deletes an outdated node's instance, so that a later pass creates a new one. It waits until the new one
// would be able to join, and replaces only one of a cluster's joined nodes at a time.
func (p *pass) replace(ctx context.Context) (outcome, error) {
	_, why := p.controlPlane()
	if why == "" && p.m.Status.Instance.Joined && !p.m.Status.Replacing {
		replacing := func(m *v1alpha1.GCEMachine) bool { return m.Status.Replacing }
		if name := firstName(p.machinesOf(p.m.Spec.ClusterName), replacing); name != "" {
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
		if blocked, err := p.deletionBlocked(ctx); blocked.reason != "" || err != nil {
			return blocked, err
		}
	}
	err := p.save(ctx)
	if in := p.m.Status.Instance; err == nil {
		in.Operation, err = p.compute.Delete(ctx, place(in), in.ID)
	}
	if cloud.NotFound(err) {
		err = nil
	}
	return p.inProgress(), err
}

// deletionBlocked returns why a control plane and its cluster must not be deleted yet, or the zero outcome if they
// may.
func (p *pass) deletionBlocked(ctx context.Context) (outcome, error) {
	machines, err := kube.GCEMachines.On(p.hub.Client).List(ctx, kube.Selector{})
	node := firstName(machines, func(m *v1alpha1.GCEMachine) bool {
		return m.Spec.ClusterName == p.m.Spec.ClusterName && m.Spec.Role == v1alpha1.Node && m.Status.Instance != nil
	})
	if err != nil {
		return outcome{}, err
	}
	if node == "" {
		return p.deletionBlockedByWorks(ctx)
	}
	return outcome{reason: reasonHasNodes, message: fmt.Sprintf(
		"The control plane stays while it has nodes, such as %s. Delete their machines.", node)}, nil
}

func (p *pass) deletionBlockedByWorks(ctx context.Context) (outcome, error) {
	if p.m.Annotations[v1alpha1.AnnotationDestroyWorkloads] == "true" {
		return outcome{}, nil
	}
	works, err := p.clusterWorks().List(ctx, kube.Selector{Labels: "!" + v1alpha1.LabelMachine})
	// Until this machine's cluster has joined, works under its name belong to another cluster, or have been applied
	// nowhere.
	if err != nil || !p.m.Status.Instance.Joined && !createdBy(p.m, p.cluster()) {
		return outcome{}, err
	}
	if len(works) > 0 {
		return outcome{reason: reasonHasWorkloads, message: fmt.Sprintf(
			"The control plane stays while its cluster has works, such as %s, whose workloads would end with it. "+
				"Delete them, or annotate this machine with %s=true.",
			works[0].Name, v1alpha1.AnnotationDestroyWorkloads)}, nil
	}
	intact, err := kube.ManifestWorks.On(p.hub.Client).IntactSince(ctx, p.m.DeletionTimestamp)
	if intact || err != nil {
		return outcome{}, err
	}
	return outcome{reason: reasonHasWorkloads, message: fmt.Sprintf(
		"The control plane stays because the ManifestWork CRD was deleted, so its cluster may have workloads that no "+
			"work shows. To delete it anyway, annotate this machine with %s=true.",
		v1alpha1.AnnotationDestroyWorkloads)}, nil
}

// handleLostInstance handles an instance that was created, but no longer exists or no longer has the machine's
// label. other is the instance that was found in its place, or nil.
func (p *pass) handleLostInstance(ctx context.Context, other *cloud.Instance) (outcome, error) {
	in := p.m.Status.Instance
	noInstance := outcome{reasonWaiting, "The machine has no instance.", atOnce}
	switch {
	case other != nil && other.ID == in.ID:
		// Someone removed the label. The instance still exists, so its Node or its cluster is kept.
		if !p.deleting() {
			return outcome{}, errForeign
		}
		return noInstance, p.endAttempt(ctx)
	case !p.isControlPlane():
		if err := p.removeNode(ctx); err != nil {
			return outcome{}, err
		}
		return noInstance, p.endAttempt(ctx)
	}
	in.InternalIP, in.ExternalIP = "", ""
	if !p.deleting() {
		message := "The instance is gone, and the cluster's state with it, so it is not created again. " +
			"Delete this machine and its nodes."
		return outcome{reasonLost, message, instancePoll}, nil
	}
	if blocked, err := p.deletionBlocked(ctx); blocked.reason != "" || err != nil {
		return blocked, err
	}
	// Revoke the token first, so that no cluster can join after removeCluster has looked for one.
	if err := p.revoke(ctx); err != nil {
		return outcome{}, err
	}
	if err := p.removeCluster(ctx); err != nil {
		return outcome{}, err
	}
	p.m.Status.Instance = nil
	return noInstance, nil
}

// removeCluster deletes the ManagedCluster and the works of its nodes, if this control plane created that cluster.
func (p *pass) removeCluster(ctx context.Context) error {
	clusters, name := kube.ManagedClusters.On(p.hub.Client), p.m.Spec.ClusterName
	cluster, err := clusters.Get(ctx, name)
	if err != nil || !createdBy(p.m, cluster) {
		return ignoreNotFound(err)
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
	return ignoreNotFound(err)
}

// endAttempt revokes the token of an attempt that has left no instance, and removes the attempt from the status.
func (p *pass) endAttempt(ctx context.Context) error {
	if err := p.revoke(ctx); err != nil {
		return err
	}
	p.m.Status.Instance = nil
	return nil
}

// finalize removes the finalizer of a deleted machine, after making sure that it has no instance.
func (p *pass) finalize(ctx context.Context) (outcome, error) {
	found, err := p.findInstance(ctx, p.newAttempt())
	if cloud.Inaccessible(err) {
		found, err = p.findInAnyZone(ctx, p.m.Spec.Project) // The zone may be mistyped, and the project right.
	}
	// An inaccessible project does not block the deletion, or a machine with a mistyped project could never be deleted.
	switch {
	case err != nil && !cloud.Inaccessible(err):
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
	if ignoreNotFound(err) != nil {
		return fmt.Errorf("remove the finalizer: %w", err)
	}
	p.m = nil
	return nil
}

// firstName returns the alphabetically first name among the machines that match, or "".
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

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
