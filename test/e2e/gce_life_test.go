package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	gcev1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
	"github.com/spokelet/spokelet/test/fakegce"
	"github.com/spokelet/spokelet/test/harness"
)

// gceJoin is what a node's script gives kubeadm.
type gceJoin struct {
	NodeRegistration struct{ Name string }
	Discovery        struct {
		BootstrapToken struct {
			APIServerEndpoint, Token string
			CACertHashes             []string
		}
	}
}

func (j gceJoin) secretName() string {
	return "bootstrap-token-" + j.Discovery.BootstrapToken.Token[:6]
}

// bootNode runs the script of a node's instance.
func (g gceRig) bootNode(m gceMachine) (join gceJoin) {
	m.t.Helper()
	m.await("Joining")
	host := fakegce.NewHost(m.t)
	_, err := host.Boot(g.instance(m.t, m.name).StartupScript())
	require.NoError(m.t, err)
	require.NoError(m.t, yaml.Unmarshal([]byte(host.Read("kubeadm.yaml")), &join))
	return join
}

// wholeLife runs the recorded scripts. A sandbox stands in for what `kubeadm init`
// makes, a process for the agent's pod, and the test for each kubelet.
func (g gceRig) wholeLife(t *testing.T) {
	const name = "gce-life"
	one, two := gceCreate(
		t,
		gceDeclared("gce-life-1", name, gcev1.Node),
	), gceCreate(t, gceDeclared("gce-life-2", name, gcev1.Node))
	one.await("Waiting", "No control plane")
	declared := gceDeclared(name, name, gcev1.ControlPlane)
	declared.Spec.ClusterLabels = map[string]string{"region": "europe"}
	controlPlane := gceCreate(t, declared)
	cluster := startPlane(t, sandbox.Options{Name: name})
	address := controlPlane.await("Joining").Status.Instance.InternalIP

	host := fakegce.NewHost(t)
	admin, err := os.ReadFile(cluster.Kubeconfig)
	require.NoError(t, err)
	host.Kubectl = filepath.Join(kubeBin, "kubectl")
	host.Write("admin.conf", string(admin))
	host.Write("ca.crt", string(cluster.CA))
	host.Write("download", "{apiVersion: v1, kind: ConfigMap, metadata: {name: cni, namespace: kube-system}}\n")
	_, err = host.Boot(g.instance(t, name).StartupScript())
	require.NoError(t, err)
	cluster.kubectl(t, "", "get", "--namespace", "kube-system", "configmap", "cni")
	kubeconfig, err := cluster.KubeconfigFor("system:serviceaccount:open-cluster-management-agent:spokelet")
	require.NoError(t, err)
	member := &member{t: t, name: name, hub: hub, spoke: cluster}
	agent := startDaemon(t, "spokelet", "agent", "--cluster-name", name, "--kubeconfig", kubeconfig)
	member.await(clusterv1.ManagedClusterConditionAvailable, "True/ManagedClusterAvailable")
	controlPlane.await("Joined")
	assert.Equal(t, "europe", member.cluster(t).Labels["region"])
	assert.Contains(t, hub.mustSpokectl(t, "get", "clusters"), name)
	assert.Nil(t, controlPlane.invitation())

	// Access takes no SSH: a work grants it, and the tunnel carries it.
	access := filepath.Join(t.TempDir(), "access.yaml")
	require.NoError(t, os.WriteFile(access, []byte(cluster.kubectl(t, "", "create", "clusterrolebinding", "ada",
		"--clusterrole=cluster-admin", "--user=hub:gce-ada", "--dry-run=client", "-o", "yaml")), 0o600))
	hub.mustSpokectl(t, "apply", "access", "-f", access, "--cluster", name, "--wait")
	hub.kubectl(t, "", "create", "clusterrolebinding", "gce-ada", "--clusterrole=spokelet:proxy:api", "--user=gce-ada")
	ada := hub.kubeconfigVia(t, hub.URL, "gce-ada")
	eventually(t, func(c *assert.CollectT) {
		_, err := harness.Run(t.Context(), "", programs.Path("spokectl"), "kubeconfig", name, "--kubeconfig", ada)
		require.NoError(c, err)
		_, err = harness.Run(t.Context(), "", host.Kubectl, "--kubeconfig", ada, "--context", name, "--cache-dir",
			t.TempDir(), "get", "-n", "kube-system", "configmap", "cni")
		assert.NoError(c, err)
	})

	// A node gets the cluster's address, its CA and a token that it knows.
	nodes, tokens := kube.Nodes.On(cluster.client), kube.Secrets.On(cluster.client).In(metav1.NamespaceSystem)
	register := func(m gceMachine, join gceJoin) {
		t.Helper()
		_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: join.NodeRegistration.Name}})
		require.NoError(t, err)
		m.await("Joined")
		gceAwaitAbsent(t, tokens, join.secretName())
	}
	first, second := g.bootNode(one), g.bootNode(two)
	discovery := first.Discovery.BootstrapToken
	assert.Equal(t, address+":6443", discovery.APIServerEndpoint)
	assert.Equal(t, []string{host.CAHash()}, discovery.CACertHashes)
	assert.Contains(t, gceReview(t, cluster, discovery.Token).User.Groups,
		"system:bootstrappers:kubeadm:default-node-token")

	// A token that the cluster cleans up stays gone, also across a restart of the agent.
	_, err = tokens.Delete(t.Context(), second.secretName(), "")
	require.NoError(t, err)
	awaitIdle(t, agent, hub, cluster)
	awaitIdle(t, g.daemon, hub, hub, "machines")
	require.NoError(t, agent.Restart())
	register(one, first)
	_, err = tokens.Get(t.Context(), second.secretName())
	assert.True(t, apierrors.IsNotFound(err), err)
	register(two, second)

	// A spec that could not join costs no node.
	require.NoError(t, one.patch(`{"spec": {"kubernetesVersion": "1.35.0"}}`))
	one.await("Outdated", "same minor")
	assert.Len(t, g.Inserts(one.name), 1)

	// Nodes are replaced one at a time, and not before the cluster has the new token.
	agent.Kill()
	require.NoError(t, one.patch(`{"spec": {"kubernetesVersion": "1.34.4"}}`))
	one.await("Waiting", "has yet to apply")
	require.NoError(t, two.patch(`{"spec": {"machineType": "e2-small"}}`))
	two.await("Outdated", one.name)
	assert.Len(t, g.Inserts(one.name), 1)
	require.NoError(t, agent.Restart())
	next := g.bootNode(one)
	gceAwaitAbsent(t, nodes, first.NodeRegistration.Name)
	two.await("Outdated", one.name)
	register(one, next)
	g.bootNode(two)
	gceAwaitAbsent(t, nodes, second.NodeRegistration.Name)

	// A node whose instance vanishes gets another.
	vanished := g.instance(t, two.name)
	g.Put(gceProject, gceZone, two.name, nil)
	two.poke()
	eventually(t, func(c *assert.CollectT) { assert.Len(c, g.Instances(two.name), 1) })
	two.await("Joining")
	assert.NotEqual(t, vanished.ID, g.instance(t, two.name).ID)

	// A hub that is restored to before a node moved replaces the instance that it never heard of.
	later := g.putLater(two, gceOtherZone)
	g.Put(gceProject, gceZone, two.name, nil)
	sent := len(g.Inserts(two.name))
	two.poke()
	eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(g.Inserts(two.name)), sent) })
	assert.Equal(t, gceZone, two.await("Joining").Status.Instance.Zone)
	assert.NotEqual(t, later.ID, g.instance(t, two.name).ID)

	controlPlane.delete().await("HasNodes", one.name)
	one.delete().awaitGone()
	gceAwaitAbsent(t, nodes, next.NodeRegistration.Name)
	agent.Kill() // a cluster that is away holds nothing up
	two.delete().awaitGone()
	controlPlane.await("HasWorkloads", "such as access")
	g.instance(t, name)

	require.NoError(t,
		controlPlane.patch(`{"metadata": {"annotations": {"`+gcev1.AnnotationDestroyWorkloads+`": "true"}}}`))
	controlPlane.awaitGone()
	gceAwaitAbsent(t, kube.ManagedClusters.On(hub.client), name)
	for _, m := range []gceMachine{controlPlane, one, two} {
		assert.Empty(t, g.Instances(m.name))
	}
	assert.Empty(
		t,
		strings.TrimSpace(
			hub.kubectl(t, "", "get", "manifestworks", "--namespace", name, "--selector", gcev1.LabelMachine, "-o", "name")),
	)
	assert.NotContains(t, logOf(t, g.daemon), discovery.Token)
}
