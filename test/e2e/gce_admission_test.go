package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	gcev1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
	"github.com/spokelet/spokelet/test/fakegce"
	"github.com/spokelet/spokelet/test/harness"
)

// gceRights gives a user one right after another.
func gceRights(t *testing.T) {
	const user, cluster = "gce-user", "gce-rights"
	granted := 0
	grant := func(group, resource, verb string, names ...string) {
		granted++
		hub.kubectl(t, fmt.Sprintf(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s-%[2]d},
 rules: [{apiGroups: [%[3]s], resources: [%[4]s], verbs: [%[5]q], resourceNames: [%[6]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s-%[2]d},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s-%[2]d}, subjects: [{kind: User, name: %[1]s}]}`,
			user, granted, group, resource, verb, strings.Join(names, ",")), "create", "-f", "-")
	}
	machines := kube.GCEMachines.On(hub.client.As(user))
	// takes checks that a request is refused for want of one right, and grants that.
	takes := func(try func() error, words, group, resource, verb string, names ...string) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, try(), words) })
		grant(group, resource, verb, names...)
	}
	allowed := func(try func() error) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) { assert.NoError(c, try()) })
	}
	const clusters = "cluster.open-cluster-management.io"
	grant("spokelet.io", "gcemachines", "*")

	plane := gceDeclared(cluster, cluster, gcev1.ControlPlane)
	plane.Spec.ServiceAccount, plane.Spec.ClusterLabels = "nodes@shop.invalid", map[string]string{
		clusters + "/clusterset": "edge",
	}
	create := func() error { return machines.DryRunCreate(t.Context(), plane) }
	takes(create, "use its project", "spokelet.io", "gceprojects", "use", gceProject)
	takes(create, "a serviceAccount takes", "spokelet.io", "gceserviceaccounts", "use", plane.Spec.ServiceAccount)
	takes(create, "managedclusters/accept", "register.open-cluster-management.io", "managedclusters/accept", "update",
		cluster)
	takes(create, "clusterLabels take", clusters, "managedclusters", "update", cluster)
	takes(create, "managedclustersets/join", clusters, "managedclustersets/join", "create", "edge")
	allowed(create)

	node := gceCreate(t, gceDeclared("gce-rights-1", cluster, gcev1.Node))
	patch := func(m gceMachine, patch string) error {
		_, err := machines.Patch(t.Context(), m.name, types.MergePatchType, json.RawMessage(patch))
		return err
	}
	remove := func(m gceMachine) error {
		_, err := machines.Delete(t.Context(), m.name, "")
		return err
	}
	require.NoError(t, patch(node, `{"metadata": {"labels": {"team": "shop"}}}`))
	require.ErrorContains(t, patch(node, `{"spec": {"machineType": "e2-small"}}`), "create manifestworks")
	require.ErrorContains(t, remove(node), "create manifestworks")
	takes(func() error {
		return machines.DryRunCreate(t.Context(), gceDeclared("gce-rights-2", cluster, gcev1.Node))
	},
		"create manifestworks", kube.ManifestWorks.Group, "manifestworks", "create")
	allowed(func() error { return patch(node, `{"spec": {"machineType": "e2-small"}}`) })
	node.delete()
	foreign := gceDeclared("gce-rights-3", cluster, gcev1.Node)
	foreign.Spec.Project = "bank"
	node = gceCreate(t, foreign)
	require.ErrorContains(t, patch(node, `{"spec": {"machineType": "e2-small"}}`), "use its project")
	require.ErrorContains(t, remove(node), "use its project")
	node.delete()

	m := gceCreate(t, plane)
	require.ErrorContains(t, patch(m, `{"metadata": {"annotations": {"`+gcev1.AnnotationDestroyWorkloads+`": "true"}}}`),
		"delete its ManagedCluster")
	require.ErrorContains(t,
		patch(m, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "b"}]}}`),
		"delete its ManagedCluster")
	takes(func() error { return remove(m) }, "delete its ManagedCluster", clusters, "managedclusters", "delete", cluster)
	allowed(func() error { return remove(m) })

	_, err := harness.Run(t.Context(), "", filepath.Join(kubeBin, "kubectl"), "--kubeconfig", hub.Kubeconfig,
		"--cache-dir", t.TempDir(), "delete", "crd", "gcemachines.spokelet.io", "--dry-run=server")
	require.ErrorContains(t, err, "would delete every machine")
}

func gceBadSpecs(t *testing.T) {
	for want, change := range map[string]func(*gcev1.GCEMachine){
		"use 1 to 54":            func(m *gcev1.GCEMachine) { m.Name = "1st.machine" },
		"needs a podNetwork":     func(m *gcev1.GCEMachine) { m.Spec.PodNetwork = nil },
		"a node takes none":      func(m *gcev1.GCEMachine) { m.Spec.Role = gcev1.Node },
		"spec.role":              func(m *gcev1.GCEMachine) { m.Spec.Role = "master" },
		"spec.clusterName":       func(m *gcev1.GCEMachine) { m.Spec.ClusterName = "a\nb" },
		"spec.project":           func(m *gcev1.GCEMachine) { m.Spec.Project = "shop/../bank" },
		"spec.zone":              func(m *gcev1.GCEMachine) { m.Spec.Zone = "a-b?x=y" },
		"spec.subnetwork":        func(m *gcev1.GCEMachine) { m.Spec.Subnetwork = "../../projects/bank" },
		"spec.image":             func(m *gcev1.GCEMachine) { m.Spec.Image = "debian" },
		"spec.kubernetesVersion": func(m *gcev1.GCEMachine) { m.Spec.KubernetesVersion = "1.30.1" },
		"spec.podNetwork.url":    func(m *gcev1.GCEMachine) { m.Spec.PodNetwork.URL = "http://cni.invalid" },
		"spec.podNetwork.cidr":   func(m *gcev1.GCEMachine) { m.Spec.PodNetwork.CIDR = "10.244.0.0" },
		"from /8 to /24":         func(m *gcev1.GCEMachine) { m.Spec.PodNetwork.CIDR = "10.244.0.0/25" },
		"use an IPv4 range":      func(m *gcev1.GCEMachine) { m.Spec.PodNetwork.CIDR = "fd00::/16" },
		"only a control plane": func(m *gcev1.GCEMachine) {
			m.Spec.Role, m.Spec.PodNetwork, m.Spec.ClusterLabels = gcev1.Node, nil, map[string]string{"a": "b"}
		},
	} {
		m := gceDeclared("gce-bad", "gce-bad", gcev1.ControlPlane)
		change(m)
		require.ErrorContains(t, gceMachines().DryRunCreate(t.Context(), m), want)
	}
	node := gceCreate(t, gceDeclared("gce-bad-1", "gce-bad", gcev1.Node))
	require.ErrorContains(t, node.patch(`{"spec": {"clusterName": "other"}}`), "cannot change")
	require.ErrorContains(t, node.patch(`{"spec": {"project": "bank"}}`), "cannot change")
	node.delete().awaitGone()

	gcePlane(t, "bootstrap").await("Error", "reserved")
}

func gcePreload(t *testing.T) {
	program := programs.Path("spokelet-gce")
	printed, err := harness.Run(t.Context(), "", program, "preload-script", "--role", "node", "--version", "1.34.3",
		"--package-repository", "https://packages.invalid/v{minor}")
	require.NoError(t, err)
	host := fakegce.NewHost(t)
	_, err = host.Boot(printed.Stdout)
	require.NoError(t, err)
	assert.Equal(t, "v1.34.3\n", host.Read("installed"))
	_, err = harness.Run(t.Context(), "", program, "preload-script", "--role", "master", "--version", "1.34.3")
	require.ErrorContains(t, err, "use control-plane or node")
}

// gcePods has the API server check the chart's Deployment.
func gcePods(t *testing.T) {
	stored := hub.kubectl(t, gceChart(t, `{image: images.invalid/gce:v1, hub: {server: "https://hub.invalid"},
agent: {image: images.invalid/spokelet:v1, set: [replicas=2]}, google: {serviceAccount: gce@shop.invalid, credentialsSecret: federation}}`),
		"apply", "--server-side", "--dry-run=server", "-o", "yaml", "-f", "-")
	for _, want := range []string{"--hub-apiserver=https://hub.invalid", "--agent-set=replicas=2", "secretName: federation", "gcp-service-account: gce@shop.invalid"} {
		assert.Contains(t, stored, want)
	}
}
