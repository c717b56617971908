package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// holding is a kind of object that the hub has of a cluster, for which $N stands.
type holding struct {
	api, resource, name string
	namespaced, status  bool
}

var holdings = []holding{
	{"apis/cluster.open-cluster-management.io/v1", "managedclusters", "$N", false, true},
	{"apis/spokelet.io/v1alpha1", "clusteridentities", "$N", false, false},
	{"api/v1", "namespaces", "$N", false, false},
	{"apis/rbac.authorization.k8s.io/v1", "clusterroles", ocm.ClusterRolePrefix + "$N", false, false},
	{"apis/rbac.authorization.k8s.io/v1", "clusterrolebindings", ocm.ClusterRolePrefix + "$N", false, false},
	{"apis/rbac.authorization.k8s.io/v1", "rolebindings", ocm.ClusterRolePrefix + "$N:work", true, false},
	{"apis/work.open-cluster-management.io/v1", "manifestworks", "$N-app", true, true},
	{"apis/addon.open-cluster-management.io/v1beta1", "managedclusteraddons", "any", true, true},
	{"apis/coordination.k8s.io/v1", "leases", ocm.LeaseName, true, false},
	{"api/v1", "secrets", "any", true, false},
	{"api/v1", "configmaps", "kube-root-ca.crt", true, false},
	{"api/v1", "serviceaccounts", "default", true, false},
	{"api/v1", "events", "any", true, false},
	{"apis/events.k8s.io/v1", "events", "any", true, false},
}

// rightsOver makes every request about a cluster's objects, as a dry run, and
// returns those that the hub does not forbid.
func rightsOver(t *testing.T, c require.TestingT, client *http.Client, cluster string) []string {
	var allowed []string
	try := func(right, method, path string) {
		req, err := http.NewRequestWithContext(t.Context(), method, hub.URL+strings.ReplaceAll(path, "$N", cluster),
			strings.NewReader("{}"))
		require.NoError(c, err)
		req.Header.Set("Content-Type", "application/json")
		if method == http.MethodDelete {
			req.Body, req.ContentLength = nil, 0 // a body would override dryRun
		}
		resp, err := client.Do(req)
		require.NoError(c, err)
		defer resp.Body.Close()
		require.NotEqual(c, http.StatusUnauthorized, resp.StatusCode)
		if resp.StatusCode != http.StatusForbidden {
			allowed = append(allowed, right)
		}
	}
	const dry = "?dryRun=All"
	for _, h := range holdings {
		everywhere := "/" + h.api + "/" + h.resource
		all := everywhere
		if h.namespaced {
			all = "/" + h.api + "/namespaces/$N/" + h.resource
		}
		one, named := all+"/"+h.name, all+"?fieldSelector=metadata.name%3D"+h.name
		try("get "+h.resource, http.MethodGet, one)
		try("list "+h.resource, http.MethodGet, named)
		try("watch "+h.resource, http.MethodGet, named+"&watch=true")
		try("list-all "+h.resource, http.MethodGet, everywhere)
		try("create "+h.resource, http.MethodPost, all+dry)
		try("update "+h.resource, http.MethodPut, one+dry)
		try("patch "+h.resource, http.MethodPatch, one+dry)
		try("delete "+h.resource, http.MethodDelete, one+dry)
		try("deletecollection "+h.resource, http.MethodDelete, all+dry)
		if h.status {
			try("update "+h.resource+"/status", http.MethodPut, one+"/status"+dry)
			try("patch "+h.resource+"/status", http.MethodPatch, one+"/status"+dry)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(allowed)))
}

// awaitRights waits until a certificate can do exactly these things with a cluster's objects.
func awaitRights(t *testing.T, holder certificate, cluster string, want ...string) {
	t.Helper()
	client, err := rest.HTTPClientFor(holder.config(hub))
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) { assert.ElementsMatch(c, want, rightsOver(t, c, client, cluster)) })
}

func TestClustersAreIsolated(t *testing.T) {
	t.Parallel()
	// One name starts with the other, so a match by prefix would show.
	a, b := newMember(t, "isolated").ask("registration"), newMember(t, "isolated-b").ask("registration")
	hub.mustSpokectl(t, "accept", "--clusters", a.name+","+b.name, "--wait")
	a.send("app", "for a")
	b.send("app", "for b")

	var own []string
	for resource, verbs := range map[string]string{
		"managedclusters": "get list watch update", "managedclusters/status": "update patch",
		"manifestworks": "get list watch update patch", "manifestworks/status": "update patch",
		"managedclusteraddons": "get list watch", "managedclusteraddons/status": "update patch",
		"leases": "get list watch update", "events": "create update patch",
	} {
		for verb := range strings.FieldsSeq(verbs) {
			own = append(own, verb+" "+resource)
		}
	}
	for holder, other := range map[*member]*member{a: b, b: a} {
		awaitRights(t, holder.certificate(t), holder.name, own...)
		awaitRights(t, holder.certificate(t), other.name)
	}

	// The groups, which every certificate for the name would have, are worth nothing.
	groups := a.certificate(t).Leaf.Subject.Organization
	config := hub.tokenConfig("")
	config.CertData, config.KeyData = issue(t, auth.Identity{Cluster: a.name, Agent: "other"}.User(), groups)
	client, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	assert.Empty(t, rightsOver(t, t, client, a.name))

	// Rights that someone removes or widens are put right.
	hub.kubectl(t, "", "delete", "rolebinding", "-n", a.name, ocm.ClusterRolePrefix+a.name+":work", "--wait=false")
	hub.kubectl(t, "", "patch", "clusterrolebinding", ocm.ClusterRolePrefix+b.name, "--type=json", "-p",
		fmt.Sprintf(`[{"op": "add", "path": "/subjects/-", "value": {"kind": "User", "name": %q}}]`, a.certificate(t).user))
	awaitRights(t, a.certificate(t), a.name, own...)
	awaitRights(t, a.certificate(t), b.name)
}

func TestAdmission(t *testing.T) {
	t.Parallel()
	m := newMember(t, nameOf(t)).ask("registration")
	m.accept()
	m.send("app", "one")
	m.awaitTaints()
	m.agent.Kill()
	agent, token := clientFor(t, m.certificate(t).config(hub)), clientFor(t, hub.tokenConfig(hub.joinToken(t)))

	create := func(as *kube.Client, fields string) error {
		var cluster unstructured.Unstructured
		require.NoError(
			t,
			yaml.Unmarshal([]byte("{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, "+fields+"}"),
				&cluster),
		)
		return kube.ManagedClusters.On(as).DryRunCreate(t.Context(), &cluster)
	}
	require.NoError(t, create(token, `metadata: {name: plain}, spec: {}`))
	for fields, refusal := range map[string]string{
		`metadata: {name: plain}, spec: {hubAcceptsClient: true}`:                                             "accepting a cluster takes",
		`metadata: {name: plain, labels: {env: prod}}, spec: {}`:                                              "takes the right to update it",
		`metadata: {name: plain, annotations: {region: eu}}, spec: {}`:                                        "takes the right to update it",
		`metadata: {name: plain}, spec: {leaseDurationSeconds: 9999}`:                                         "takes the right to update it",
		`metadata: {name: plain, finalizers: [example.com/hold]}, spec: {}`:                                   "takes the right to update it",
		`metadata: {name: plain}, spec: {taints: [{key: mine, effect: NoSelect}]}`:                            "takes the right to update it",
		`metadata: {name: plain, labels: {cluster.open-cluster-management.io/clusterset: default}}, spec: {}`: "takes the right to update it",
	} {
		require.ErrorContains(t, create(token, fields), refusal, fields)
		require.NoError(t, create(hub.client, fields), "an administrator may: %s", fields)
	}
	for _, name := range slices.Concat(auth.ReservedNames, []string{"kube-system", ocm.HubNamespace, "openshift-etcd", "a.b"}) {
		require.ErrorContains(t, create(hub.client, `spec: {}, metadata: {name: `+name+`}`), "invalid cluster name", name)
	}

	update := func(change func(*clusterv1.ManagedCluster), subresource ...string) error {
		cluster := m.cluster(t)
		change(cluster)
		_, err := kube.ManagedClusters.On(agent).Update(t.Context(), cluster, subresource...)
		return err
	}
	require.NoError(t, update(func(c *clusterv1.ManagedCluster) {
		c.Annotations["agent.open-cluster-management.io/note"] = "mine"
	}))
	for what, change := range map[string]func(*clusterv1.ManagedCluster){
		"labels": func(c *clusterv1.ManagedCluster) { c.Labels = map[string]string{"env": "prod"} },
		"set": func(c *clusterv1.ManagedCluster) {
			c.Labels = map[string]string{"cluster.open-cluster-management.io/clusterset": "prod"}
		},
		"annotations": func(c *clusterv1.ManagedCluster) { c.Annotations["spokelet.io/purge"] = "now" },
		"the claim":   func(c *clusterv1.ManagedCluster) { delete(c.Annotations, "spokelet.io/claim") },
		"taints": func(c *clusterv1.ManagedCluster) {
			c.Spec.Taints = []clusterv1.Taint{{Key: "mine", Effect: "NoSelect"}}
		},
		"acceptance": func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = false },
		"lease":      func(c *clusterv1.ManagedCluster) { c.Spec.LeaseDurationSeconds = 9999 },
		"finalizers": func(c *clusterv1.ManagedCluster) { c.Finalizers = nil },
	} {
		before := m.cluster(t)
		require.ErrorContains(t, update(change), "an agent may not change", what)
		require.NoError(t, update(change, "status"), what)
		after := m.cluster(t)
		assert.Equal(t, []any{before.Labels, before.Annotations, before.Finalizers, before.Spec},
			[]any{after.Labels, after.Annotations, after.Finalizers, after.Spec}, "%s, by way of status", what)
	}

	for _, path := range []string{"/spec/deleteOption", "/metadata/labels", "/metadata/annotations"} {
		value := map[string]string{"a": "b"}
		if path == "/spec/deleteOption" {
			value = map[string]string{"propagationPolicy": "Orphan"}
		}
		_, err := kube.ManifestWorks.On(agent).
			In(m.name).
			Patch(t.Context(), m.name+"-app", types.JSONPatchType, []kube.Operation{{Op: "add", Path: path, Value: value}})
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", path, err)
	}
	work, err := kube.ManifestWorks.On(agent).In(m.name).Get(t.Context(), m.name+"-app")
	require.NoError(t, err)
	_, err = kube.ManifestWorks.On(agent).In(m.name).SetFinalizer(t.Context(), work, "example.com/hold", true)
	require.ErrorContains(t, err, "any finalizer but its own")
}
