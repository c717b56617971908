package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/test/harness"
)

// importDesk is a namespace on a hub, in which one test creates ClusterImports and their Secrets.
type importDesk struct {
	t         *testing.T
	hub       *plane
	namespace string
}

func newImportDesk(t *testing.T, hub *plane) importDesk {
	d := importDesk{t: t, hub: hub, namespace: "desk-" + nameOf(t)}
	_, err := kube.Namespaces.On(hub.client).
		Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.namespace}})
	require.NoError(t, err)
	return d
}

func (d importDesk) imports() kube.Resource[*v1alpha1.ClusterImport] {
	return clusterimport.Imports.On(d.hub.client).In(d.namespace)
}

func (d importDesk) setSecret(name, key string, value []byte) {
	d.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{key: value}}
	_, _, err := kube.Secrets.On(d.hub.client).
		In(d.namespace).
		Apply(d.t.Context(), name, secret, kube.ApplyOptions{FieldManager: "test"})
	require.NoError(d.t, err)
}

func (d importDesk) create(name string, spec v1alpha1.ClusterImportSpec) {
	d.t.Helper()
	_, err := d.imports().
		Create(d.t.Context(), &v1alpha1.ClusterImport{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	require.NoError(d.t, err)
}

func (d importDesk) delete(name string) {
	d.t.Helper()
	_, err := d.imports().Delete(d.t.Context(), name, "")
	require.NoError(d.t, err)
}

func (d importDesk) await(name string, state v1alpha1.ImportState, words string) (status v1alpha1.ClusterImportStatus) {
	d.t.Helper()
	eventually(d.t, func(c *assert.CollectT) {
		got, err := d.imports().Get(d.t.Context(), name)
		require.NoError(c, err)
		status = got.Status
		assert.Equal(c, state, status.State, status.Message)
		assert.Contains(c, status.Message, words)
	})
	return status
}

// assertNotImported checks that the hub makes no ClusterImport for a Cluster API cluster.
func (d importDesk) assertNotImported(daemon *harness.Daemon, name string) {
	d.t.Helper()
	eventually(d.t, func(c *assert.CollectT) { // this watch starts only once the hub has found the CRD
		version, err := daemon.Metric(d.t.Context(), watchMetric, `resource="clusters"`)
		require.NoError(c, err)
		assert.Positive(c, version)
	})
	awaitIdle(d.t, daemon, d.hub, d.hub, "cluster-api")
	_, err := d.imports().Get(d.t.Context(), name)
	assert.True(d.t, apierrors.IsNotFound(err), "the hub has made the import %s: %v", name, err)
}

// importTokens counts the hub's tokens for a cluster name.
func importTokens(t testing.TB, hub *plane, name string) (count int) {
	records, err := jointoken.List(t.Context(), hub.client)
	require.NoError(t, err)
	for _, record := range records {
		if record.ClusterName == name {
			count++
		}
	}
	return count
}

// importedMember runs the agent that an import has installed.
func importedMember(t *testing.T, name string, hub, cluster *plane) *member {
	return (&member{t: t, name: name, hub: hub, spoke: cluster, namespace: ocm.AgentNamespace}).start("agent")
}

func importKubeconfig(t testing.TB, p *plane, url, user string, groups ...string) []byte {
	data, err := os.ReadFile(p.kubeconfigVia(t, url, user, groups...))
	require.NoError(t, err)
	return data
}

// importGrant gives a user one more rule.
func importGrant(t testing.TB, p *plane, user, name, rule string) {
	p.kubectl(t, fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s-%[2]s}
rules: [%[3]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s-%[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s-%[2]s}
subjects: [{kind: User, name: %[1]s}]
`, user, name, rule), "create", "-f", "-")
}

// importNeedsEachRight grants the rights of an import one by one. ask must pass only with all of them.
func importNeedsEachRight(t testing.TB, p *plane, user, secret string, ask func() error) {
	t.Helper()
	for i, right := range []struct{ refusal, rule string }{
		{"the right to get its kubeconfig's Secret", `{apiGroups: [""], resources: [secrets], resourceNames: [` + secret + `], verbs: [get]}`},
		{"the right to update managedclusters/accept", `{apiGroups: [register.open-cluster-management.io], resources: [managedclusters/accept], verbs: [update]}`},
		{"the right to update its ManagedCluster", `{apiGroups: [cluster.open-cluster-management.io], resources: [managedclusters], verbs: [update]}`},
	} {
		eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, ask(), right.refusal) })
		importGrant(t, p, user, fmt.Sprint(i), right.rule)
	}
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, ask()) })
}

// importDefine defines a schemaless kind, which is served in one version.
func importDefine(t testing.TB, p *plane, group, kind, plural, scope, version string) {
	p.kubectl(t, fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s}
spec:
  group: %[1]s
  scope: %[4]s
  names: {kind: %[2]s, plural: %[3]s}
  versions:
    - name: %[5]s
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, group, kind, plural, scope, version), "create", "-f", "-")
	p.kubectl(t, "", "wait", "--for=condition=Established", "crd/"+plural+"."+group)
}
