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

func claim(cluster *clusterv1.ManagedCluster, name string) string {
	for _, c := range cluster.Status.ClusterClaims {
		if c.Name == name {
			return c.Value
		}
	}
	return ""
}

// brought reports whether a cluster is that of a control plane with an instance. The
// label comes from its invitation, and no agent can set it. The claim goes if
// an operator gives the name to another cluster.
func brought(m *v1alpha1.GCEMachine, cluster *clusterv1.ManagedCluster) bool {
	if cluster == nil || cluster.Labels[v1alpha1.LabelMachine] != string(m.UID) {
		return false
	}
	named := claim(cluster, v1alpha1.ClaimMachine)
	return named == string(m.UID) || named == "" && !m.Status.Instance.Joined
}

// unusable says why a control plane that has joined can take no node now, or returns "".
func unusable(m *v1alpha1.GCEMachine, cluster *clusterv1.ManagedCluster) string {
	switch name := m.Spec.ClusterName; {
	case cluster == nil || cluster.DeletionTimestamp != nil:
		return fmt.Sprintf("The ManagedCluster %s was deleted.", name)
	case !brought(m, cluster):
		return fmt.Sprintf("The ManagedCluster %s lacks the label %s or the claim %s with the UID of %s.", name, v1alpha1.LabelMachine, v1alpha1.ClaimMachine, m.Name)
	case !cluster.Spec.HubAcceptsClient || !meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable):
		return fmt.Sprintf("The cluster %s is not accepted, or not Available.", name)
	case !caHashPattern.MatchString(claim(cluster, v1alpha1.ClaimCAHash)):
		return fmt.Sprintf("The cluster %s has no valid claim %s, so a node could not verify it.", name, v1alpha1.ClaimCAHash)
	}
	return ""
}

// endpoint is how a node finds and verifies its cluster.
type endpoint struct{ address, caHash string }

// controlPlane returns what this node can join, or why there is nothing.
func (p *pass) controlPlane() (endpoint, string) {
	return endpointFor(p.m.Spec, p.machinesOf(p.m.Spec.ClusterName), p.cluster())
}

func endpointFor(node v1alpha1.Spec, machines []*v1alpha1.GCEMachine, cluster *clusterv1.ManagedCluster) (endpoint, string) {
	for _, m := range machines {
		in := m.Status.Instance
		switch {
		case m.Spec.Role != v1alpha1.ControlPlane || in == nil || !in.Joined:
			continue
		case m.DeletionTimestamp != nil || in.InternalIP == "":
			return endpoint{}, fmt.Sprintf("The control plane %s is being deleted, or has lost its instance.", m.Name)
		case !sameMinor(node.KubernetesVersion, m.Spec.KubernetesVersion):
			return endpoint{}, fmt.Sprintf("The control plane %s has Kubernetes %s: give this node the same minor version.", m.Name, m.Spec.KubernetesVersion)
		}
		if why := unusable(m, cluster); why != "" {
			return endpoint{}, why
		}
		return endpoint{in.InternalIP, claim(cluster, v1alpha1.ClaimCAHash)}, ""
	}
	return endpoint{}, fmt.Sprintf("No control plane's machine has joined as %s yet.", node.ClusterName)
}

func sameMinor(a, b string) bool {
	x, errA := version.ParseGeneric(a)
	y, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && x.Minor() == y.Minor()
}

// nameTaken says who holds this control plane's cluster name, or returns "".
// It reads past the caches, because a second holder could not be undone.
func (p *pass) nameTaken(ctx context.Context) (string, error) {
	name := p.m.Spec.ClusterName
	machines, err := kube.GCEMachines.On(p.hub.Client).List(ctx, kube.Selector{})
	if err != nil {
		return "", err
	}
	holder := firstName(machines, func(m *v1alpha1.GCEMachine) bool { return m.Spec.ClusterName == name && m.Status.Instance != nil })
	if holder == p.m.Name {
		return "", apierrors.NewConflict(schema.GroupResource{Resource: kube.GCEMachines.Resource}, holder, errors.New("the cache is behind"))
	}
	if holder != "" {
		return fmt.Sprintf("The name %s is taken by the cluster of the machine %s, and a cluster has one control plane.", name, holder), nil
	}
	if _, err := kube.ManagedClusters.On(p.hub.Client).Get(ctx, name); err != nil {
		return "", unlessMissing(err)
	}
	return fmt.Sprintf("A ManagedCluster named %s exists. Delete it if it is left over, or create this machine again with another clusterName.", name), nil
}
