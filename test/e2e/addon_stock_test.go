package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/test/harness"
)

// stockAddOn has the add-on manager approve, sign and grant rights for an add-on of the given name.
const stockAddOn = `
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnTemplate
metadata: {name: %[1]s}
spec:
  addonName: %[1]s
  agentSpec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s, namespace: open-cluster-management-agent-addon}}]}}
  registration:
    - {type: KubeClient, kubeClient: {hubPermissions: [{type: CurrentCluster, currentCluster: {clusterRoleName: configmaps}}]}}
    - {type: CustomSigner, customSigner: {signerName: example.com/mesh, signingCA: {name: mesh, namespace: default}}}
---
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ClusterManagementAddOn
metadata: {name: %[1]s}
spec:
  installStrategy: {type: Manual}
  defaultConfigs: [{group: addon.open-cluster-management.io, resource: addontemplates, name: %[1]s}]
`

// startStockAddOnManager runs it after InstallStockHub, with a CA for the signer example.com/mesh.
func startStockAddOnManager(t *testing.T, stock harness.Programs, p *plane, addOns ...string) {
	t.Helper()
	p.installAddOnCRDs(t, "addon/v1beta1/*.crd.yaml", "cluster/v1beta1/*.crd.yaml")
	// There is no conversion webhook, so the version in use must be the stored one.
	for _, resource := range []string{"managedclusteraddons", "clustermanagementaddons"} {
		p.kubectl(
			t,
			"",
			"patch",
			"crd",
			resource+"."+addOnGroup,
			"--type=json",
			"-p",
			`[{"op": "replace", "path": "/spec/versions/0/storage", "value": false}, {"op": "replace", "path": "/spec/versions/1/storage", "value": true}]`,
		)
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "mesh"}, key)
	require.NoError(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	_, err = kube.Secrets.On(p.client).
		In("default").
		Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "mesh"}, Data: map[string][]byte{
			corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw}),
			corev1.TLSPrivateKeyKey: keyPEM,
		}})
	require.NoError(t, err)
	p.kubectl(t, "", "create", "clusterrole", "configmaps", "--verb=list", "--resource=configmaps")
	for _, name := range addOns {
		p.kubectl(t, fmt.Sprintf(stockAddOn, name), "create", "-f", "-")
	}

	port, err := sandbox.FreePort()
	require.NoError(t, err)
	dir := t.TempDir()
	manager, err := sandbox.StartProcess(filepath.Join(dir, "addon.log"), []string{"TMPDIR=" + dir}, stock.Path("addon"),
		"manager", "--kubeconfig", p.Kubeconfig, "--namespace", ocm.HubNamespace, "--listen", fmt.Sprint("127.0.0.1:", port),
		"--disable-leader-election")
	require.NoError(t, err)
	stopAtEnd(t, manager)
}

// One control plane is both the stock hub and the cluster whose stock agent ours replaces.
func TestAddOnsOfStockOCM(t *testing.T) {
	stock := harness.Stock()
	if _, err := os.Stat(stock.Path("addon")); stock == "" || err != nil {
		t.Skip(
			"SPOKELET_OCM_BIN does not name a folder with stock OCM's addon, registration, registration-operator and clusteradm")
	}
	t.Parallel()
	p := startPlane(t, sandbox.Options{Name: "stock-addons"})
	require.NoError(t, harness.InstallStockHub(t.Context(), p.Cluster))
	require.NoError(t, harness.InstallStockAgent(t.Context(), p.Cluster))
	p.kubectl(t, "", "create", "namespace", addOnNamespace)
	startStockAddOnManager(t, stock, p, "old", "new", "token")
	controller, err := stock.StartStockHub(t.TempDir(), p.Cluster)
	require.NoError(t, err)
	stopAtEnd(t, controller)

	m := &member{t: t, name: "replaced", hub: p, spoke: p, namespace: ocm.AgentNamespace}
	theirs, err := stock.StartStockAgent(harness.StockAgent{
		Dir: t.TempDir(), Kubeconfig: p.Kubeconfig, ClusterName: m.name,
		Bootstrap: tempFile(t, "bootstrap", bootstrapKubeconfig(t, p.URL, p.CA, p.joinToken(t))),
	})
	require.NoError(t, err)
	stopAtEnd(t, theirs)
	m.awaitRequest()
	eventually(t, func(c *assert.CollectT) { m.cluster(c) })
	_, err = harness.Run(t.Context(), "", stock.Path("clusteradm"), "accept", "--clusters", m.name, "--kubeconfig",
		p.Kubeconfig)
	require.NoError(t, err)
	m.await("ManagedClusterJoined", "True/ManagedClusterJoined")

	works := func(secret *corev1.Secret) {
		t.Helper()
		client := addOnClient(t, secret)
		eventually(t, func(c *assert.CollectT) {
			_, err := kube.ConfigMaps.On(client).In(m.name).List(t.Context(), kube.Selector{})
			assert.NoError(c, err)
		})
	}
	const kubeClient, custom = "hub-kubeconfig", "example.com-mesh-client-cert"
	old := m.addOn("v1beta1", "old", addOnNamespace, "")
	written := map[string]*corev1.Secret{
		kubeClient: old.awaitSecret(kubeClient, nil), custom: old.awaitSecret(custom, nil),
	}
	works(written[kubeClient])
	theirs.Kill()
	for suffix := range written {
		written[suffix] = old.awaitSecret(suffix, nil)
	}
	requests := len(old.csrs(t))

	// An add-on as a stock agent with the token driver leaves it.
	token := m.addOn("v1beta1", "token", addOnNamespace, "")
	eventually(t, func(c *assert.CollectT) { assert.Len(c, token.status(c).Registrations, 2) })
	p.kubectl(t, "", "patch", "managedclusteraddons.v1beta1."+addOnGroup, "token", "-n", m.name, "--subresource=status",
		"--type=json", "-p", `[{"op": "add", "path": "/status/registrations/0/kubeClient/driver", "value": "token"}]`)

	m.start("agent")
	old.await(addOnRotated, addOnGood, "is good until")
	works(m.addOn("v1beta1", "new", addOnNamespace, "").awaitSecret(kubeClient, nil))
	issued := token.awaitSecret(kubeClient, nil)
	assert.Equal(t, "system:serviceaccount:replaced:token-agent", addOnUser(t, issued).Username)
	works(issued)
	m.awaitIdle("addon")
	assert.Len(t, old.csrs(t), requests)
	for suffix, before := range written {
		assert.Equal(t, before.Data, old.awaitSecret(suffix, nil).Data, suffix)
	}

	require.NoError(t, m.agent.Restart("--cert-renew-after", "3s"))
	for suffix, before := range written {
		after := old.awaitSecret(suffix, before)
		assert.Equal(t, before.UID, after.UID)
		assert.Equal(t, before.Data[ocm.KeyKubeconfig], after.Data[ocm.KeyKubeconfig])
		assert.Equal(t, addOnCertificate(t, before).Subject, addOnCertificate(t, after).Subject)
	}
	works(old.awaitSecret(kubeClient, written[kubeClient]))
}
