package machine

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

var caHashPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func (p *pass) cluster() *clusterv1.ManagedCluster { return p.clusters.Get("", p.m.Spec.ClusterName) }

func clusterClaim(cluster *clusterv1.ManagedCluster, name string) string {
	for _, c := range cluster.Status.ClusterClaims {
		if c.Name == name {
			return c.Value
		}
	}
	return ""
}

// createdBy reports whether a ManagedCluster is the cluster that the control plane m created. m must have an
// instance. The label is trustworthy because it comes from the machine's join token, and no agent can set it. The
// ClusterClaim is checked too, because it disappears if an operator gives the name to another cluster.
func createdBy(m *v1alpha1.GCEMachine, cluster *clusterv1.ManagedCluster) bool {
	if cluster == nil || cluster.Labels[v1alpha1.LabelMachine] != string(m.UID) {
		return false
	}
	named := clusterClaim(cluster, v1alpha1.ClaimMachine)
	return named == string(m.UID) || named == "" && !m.Status.Instance.Joined
}

// unusable returns why no node can join the cluster of a control plane right now, or "" if one can.
func unusable(m *v1alpha1.GCEMachine, cluster *clusterv1.ManagedCluster) string {
	switch name := m.Spec.ClusterName; {
	case cluster == nil || cluster.DeletionTimestamp != nil:
		return fmt.Sprintf("The ManagedCluster %s was deleted.", name)
	case !createdBy(m, cluster):
		return fmt.Sprintf("The ManagedCluster %s lacks the label %s or the claim %s with the UID of %s.",
			name, v1alpha1.LabelMachine, v1alpha1.ClaimMachine, m.Name)
	case !cluster.Spec.HubAcceptsClient ||
		!meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable):
		return fmt.Sprintf("The cluster %s is not accepted, or not Available.", name)
	case !caHashPattern.MatchString(clusterClaim(cluster, v1alpha1.ClaimCAHash)):
		return fmt.Sprintf("The cluster %s has no valid claim %s, so a node could not verify it.",
			name, v1alpha1.ClaimCAHash)
	}
	return ""
}

// endpoint is how a node finds and verifies its cluster.
type endpoint struct{ address, caHash string }

// controlPlane returns the endpoint that this node can join, or else the reason why there is none.
func (p *pass) controlPlane() (endpoint, string) {
	return endpointFor(p.m.Spec, p.machinesOf(p.m.Spec.ClusterName), p.cluster())
}

func endpointFor(
	node v1alpha1.Spec, machines []*v1alpha1.GCEMachine, cluster *clusterv1.ManagedCluster,
) (endpoint, string) {
	for _, m := range machines {
		in := m.Status.Instance
		switch {
		case m.Spec.Role != v1alpha1.ControlPlane || in == nil || !in.Joined:
			continue
		case m.DeletionTimestamp != nil || in.InternalIP == "":
			return endpoint{}, fmt.Sprintf("The control plane %s is being deleted, or has lost its instance.", m.Name)
		case !sameMinor(node.KubernetesVersion, m.Spec.KubernetesVersion):
			return endpoint{}, fmt.Sprintf(
				"The control plane %s has Kubernetes %s: give this node the same minor version.",
				m.Name, m.Spec.KubernetesVersion)
		}
		if why := unusable(m, cluster); why != "" {
			return endpoint{}, why
		}
		return endpoint{in.InternalIP, clusterClaim(cluster, v1alpha1.ClaimCAHash)}, ""
	}
	return endpoint{}, fmt.Sprintf("No control plane's machine has joined as %s yet.", node.ClusterName)
}

func sameMinor(a, b string) bool {
	x, errA := version.ParseGeneric(a)
	y, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && x.Minor() == y.Minor()
}

// nameTaken returns a message if this control plane's cluster name is already in use, and "" otherwise. It asks the
// API server instead of the caches, because creating a second cluster with the same name could not be undone.
func (p *pass) nameTaken(ctx context.Context) (string, error) {
	name := p.m.Spec.ClusterName
	machines, err := kube.GCEMachines.On(p.hub.Client).List(ctx, kube.Selector{})
	if err != nil {
		return "", err
	}
	usedBy := firstName(machines, func(m *v1alpha1.GCEMachine) bool {
		return m.Spec.ClusterName == name && m.Status.Instance != nil
	})
	if usedBy == p.m.Name {
		resource := schema.GroupResource{Resource: kube.GCEMachines.Resource}
		return "", apierrors.NewConflict(resource, usedBy, errors.New("the cache is behind"))
	}
	if usedBy != "" {
		return fmt.Sprintf("The name %s is taken by the cluster of the machine %s, and a cluster has one control plane.",
			name, usedBy), nil
	}
	if _, err := kube.ManagedClusters.On(p.hub.Client).Get(ctx, name); err != nil {
		return "", ignoreNotFound(err)
	}
	return fmt.Sprintf("A ManagedCluster named %s exists. Delete it if it is left over, "+
		"or create this machine again with another clusterName.", name), nil
}
