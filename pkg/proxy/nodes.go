package proxy

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
)

const (
	aksLabel = "kubernetes.azure.com/cluster"
	other    = "Other"
)

var keptLabels = []string{
	corev1.LabelArchStable, corev1.LabelInstanceTypeStable, corev1.LabelTopologyRegion,
	corev1.LabelTopologyZone, aksLabel,
}

// node has the few fields of a Node that are read.
type node struct {
	nodeMeta `json:"metadata"`

	Spec struct {
		ProviderID string `json:"providerID"`
	} `json:"spec"`
	Status struct {
		Capacity   infov1beta1.Capacity    `json:"capacity"`
		Conditions []infov1beta1.Condition `json:"conditions"`
	} `json:"status"`
}

type nodeMeta struct {
	kube.Meta
	Labels map[string]string `json:"labels"`
}

// trim copies what it keeps, since a map or slice never gives memory back.
func (n *node) trim() *node {
	labels, conditions := n.Labels, n.Status.Conditions
	n.Labels, n.Status.Conditions = map[string]string{}, nil
	for key, value := range labels {
		if strings.HasPrefix(key, infov1beta1.RolePrefix) || slices.Contains(keptLabels, key) {
			n.Labels[key] = value
		}
	}
	for _, condition := range conditions {
		if condition.Type == string(corev1.NodeReady) {
			n.Status.Conditions = []infov1beta1.Condition{condition}
		}
	}
	return n
}

func (n *node) summary() infov1beta1.Node {
	return infov1beta1.Node{Name: n.Name, Labels: n.Labels, Capacity: n.Status.Capacity, Conditions: n.Status.Conditions}
}

// distributions are tried in order: Harvester also has RKE2's version, and
// OpenShift Dedicated also has OpenShift's group.
var distributions = []struct{ name, group, version, label, cloud string }{
	{name: "Harvester", group: "harvesterhci.io"},
	{name: "OpenShiftDedicated", group: "managed.openshift.io"},
	{name: "OpenShift", group: "project.openshift.io"},
	{name: "RKE2", version: "+rke2"},
	{name: "k3s", version: "+k3s"},
	{name: "EKS", version: "-eks-", cloud: "Amazon"},
	{name: "GKE", version: "-gke.", cloud: "Google"},
	{name: "IKS", version: "+iks", cloud: "IBM"},
	{name: "AKS", label: aksLabel, cloud: "Azure"},
}

// clouds are keyed by the scheme of a node's provider ID.
var clouds = map[string]string{
	"aws": "Amazon", "azure": "Azure", "gce": "Google", "harvester": "Harvester",
	"ibm": "IBM", "openstack": "OpenStack", "vsphere": "VSphere",
}

// vendors names the cluster's distribution, and the cloud that it runs on.
func vendors(known serverInfo, nodes []*node) (distribution, cloud string) {
	for _, n := range nodes {
		scheme, _, _ := strings.Cut(n.Spec.ProviderID, ":")
		cloud = cmp.Or(cloud, clouds[scheme])
	}
	for _, d := range distributions {
		if d.group != "" && slices.Contains(known.groups, d.group) ||
			d.version != "" && strings.Contains(strings.ToLower(known.version), d.version) ||
			d.label != "" && slices.ContainsFunc(nodes, func(n *node) bool { return n.Labels[d.label] != "" }) {
			return d.name, cmp.Or(cloud, d.cloud, other)
		}
	}
	return other, cmp.Or(cloud, other)
}
