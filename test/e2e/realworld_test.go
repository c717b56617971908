package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/test/harness"
)

func TestEmptyValuesAreEnforced(t *testing.T) {
	r := newRig(t)
	deny := `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: $N}, spec: {podSelector: {}, policyTypes: [Ingress], ingress: []}}`
	r.deliver("w", "", deny)
	r.edit(deny, `{spec: {podSelector: {matchLabels: {a: b}}, ingress: [{}]}}`)
	r.awaitField(deny, "spec", "{podSelector: {}, policyTypes: [Ingress]}")
}

func TestFieldsThatExcludeEachOther(t *testing.T) {
	r := newRig(t)
	service := `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $N}, spec: {ports: [{port: 80}]}}`
	web := deployment("web", "",
		`image: "web:1", env: [{name: A, value: first}, {name: B, value: b}, {name: A, value: last}]`)
	r.deliver("w", "", service, web)
	assert.Contains(t, r.field(t, web, "spec.template.spec.containers"),
		`"env":[{"name":"B","value":"b"},{"name":"A","value":"last"}]`)
	uid := r.get(web).GetUID()

	r.edit(service, `{spec: {ports: [{port: 81}]}}`)
	r.awaitField(service, "spec.ports", "[{port: 80, protocol: TCP, targetPort: 80}]")

	r.edit(web, `{spec: {replicas: 0}}`)
	r.deliver("w", "", service,
		annotated(deployment("web", "strategy: {type: Recreate}", `image: "web:2"`), `spokelet.io/recreate: "true"`))
	r.assertField(web, "spec.strategy", "{type: Recreate}")
	r.assertField(web, "spec.replicas", "0")
	assert.Equal(t, uid, r.get(web).GetUID())
	r.deliver("w", "", service, web)
	r.assertField(web, "spec.strategy.type", "RollingUpdate")
}

// webhook sends creates and updates of the test's labelled ConfigMaps to url.
func webhook(url, config string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $N}, webhooks: [{
name: test.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 30, clientConfig: {url: "` + url + `", ` + config + `},
objectSelector: {matchLabels: {test: $N}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]}]}`
}

func TestInjectedCAStays(t *testing.T) {
	r := newRig(t)
	hook := webhook(r.deadEnd(), `caBundle: ""`)
	r.deliver("w", "", hook)
	resource, _ := r.locate(t, spoke, hook)
	_, err := resource.Patch(t.Context(), r.name, types.JSONPatchType,
		[]kube.Operation{{Op: "add", Path: "/webhooks/0/clientConfig/caBundle", Value: spoke.CA}})
	require.NoError(t, err)
	r.deliver("w", "", annotated(hook, "changed: again"))
	assert.Contains(t, r.field(t, hook, "webhooks"), "caBundle")
	r.delete("w")
}

func TestHangingManifestBlocksNothing(t *testing.T) {
	r := newRig(t)
	silent := startRelay(t, spoke)
	silent.Set(harness.Cut)
	r.put(spoke, webhook(silent.URL, ""))
	eventually(t, func(c *assert.CollectT) { // the API server takes a moment to start calling a new webhook
		probe := &corev1.ConfigMap{}
		probe.GenerateName, probe.Labels = "probe-", map[string]string{"test": r.name}
		_, err := kube.ConfigMaps.On(spoke.client).In(r.name).Create(t.Context(), probe)
		assert.ErrorContains(c, err, "test.example.com")
	})
	silent.Set(harness.Silent)
	hanging, web := replaceOnce(
		configMap("hanging", ""),
		"metadata: {",
		"metadata: {labels: {test: $N}, ",
	), deployment("web", "", "image: web")
	r.submit("w", "", hanging, web)
	r.awaitField(web, "kind", "Deployment")
	r.remove(web)
	r.awaitField(web, "kind", "Deployment")
	assert.Empty(t, r.await("w").Status.Conditions, "all of that happened during the first try of the ConfigMap")

	r.remove(webhook("", ""))
	silent.Set(harness.Cut)
	r.await("w", "Applied=True")
}

func TestFailedRenameKeepsTheOldObject(t *testing.T) {
	r := newRig(t)
	web, settings := deployment("web", "", "image: web"), configMap("settings", "")
	r.deliver("w", "", web, settings)
	r.submit("w", "", deployment("renamed", "replicas: -1", "image: web"), inNamespace(settings, "$N-typo"))
	r.await("w", "Applied=False")
	r.get(web)
	r.get(settings)
	r.deliver("w", "", deployment("renamed", "", "image: web"))
	assert.Nil(t, r.find(t, web))
	assert.Nil(t, r.find(t, settings))
}

func TestFailingSuccessorIsWaitedFor(t *testing.T) {
	r := newRig(t)
	one := configMap("one", "")
	r.deliver("a", "", one)
	uid := r.get(one).GetUID()
	r.submit("b", asDeployer, one)
	r.await("b", "Applied=False")
	r.startDelete("a")
	r.await("a", "Deleting=True")
	r.allow("get, create, patch, delete")
	r.awaitDeleted("a")
	assert.Equal(t, uid, r.get(one).GetUID())
	r.delete("b")
	assert.Nil(t, r.find(t, one))
}

func TestNamespaceWithAnOperatorsObjectStays(t *testing.T) {
	r := newRig(t)
	r.deliver("w", "", namespace("$N-a"))
	uid := r.get(namespace("$N-a")).GetUID()
	owner := r.put(spoke, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $N}}`)
	r.put(spoke, replaceOnce(
		inNamespace(configMap("owned", ""), "$N-a"),
		"metadata: {",
		fmt.Sprintf(
			"metadata: {ownerReferences: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: $N, uid: %s}], ",
			owner.GetUID()),
	))
	r.delete("w")
	r.assertReleased(namespace("$N-a"), uid)
}

func TestForcedDeletionLeavesAnAbandonedWork(t *testing.T) {
	r := newRig(t)
	thing, web := widget("v1", "thing", ""), deployment("operator", "", "image: web")
	r.put(spoke, widgetCRD("v1"))
	r.deliver("w", "", thing, web)
	r.edit(thing, `{metadata: {finalizers: [example.com/hold]}}`)
	r.startDelete("w")
	r.await("w", "Deleting=True")
	r.get(web) // it may be what removes that finalizer
	r.patchWork("w", `{metadata: {finalizers: null}}`)
	r.awaitAbandoned(1)
	assert.Nil(t, r.awaitInventory("thing", "operator").DeletionTimestamp)

	_, err := kube.AppliedManifestWorks.On(spoke.client).
		Delete(t.Context(), r.awaitInventory("thing", "operator").Name, "")
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, r.inventories(c)) })
	r.assertReleased(web, r.get(web).GetUID())
}

func TestStockOwnerReferenceIsRemoved(t *testing.T) {
	r := newRig(t)
	one := configMap("one", "")
	r.deliver("w", "deleteOption: {propagationPolicy: Orphan}", one)
	inventory, uid := r.awaitInventory("one"), r.get(one).GetUID()
	r.agent.Kill()
	inventory.Annotations, inventory.Spec.AgentID = nil, "stock"
	_, err := kube.AppliedManifestWorks.On(spoke.client).Update(t.Context(), inventory)
	require.NoError(t, err)
	r.edit(
		one,
		fmt.Sprintf(
			`{metadata: {ownerReferences: [{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork, name: %s, uid: %s}]}}`,
			inventory.Name,
			inventory.UID,
		),
	)
	r.startDelete("w")
	r.restart()
	r.awaitDeleted("w")
	r.assertReleased(one, uid)
	assert.Empty(t, r.get(one).GetOwnerReferences())
}

func TestVeryLargeWorkAndVeryLongName(t *testing.T) {
	r := newRig(t)
	var manifests []string
	for i := range 130 {
		manifests = append(manifests, configMap(fmt.Sprint("c", i), "text: "+strings.Repeat("x", 11000)))
	}
	assert.Contains(t, conditionOf(t, r.deliver("w", "", manifests...), -1, "Applied").Message, "lists 0 of 130")

	long := strings.Repeat("n", 188-len(r.workName("")))
	r.deliver(long, "", configMap("long", ""))
	r.submit(long+"n", "", configMap("longer", ""))
	assert.Contains(t, conditionOf(t, r.await(long+"n", "Applied=False"), -1, "Applied").Message, "at most 188 characters")
}

func TestFinishedJobIsNotRunAgainUnderAnExecutor(t *testing.T) {
	r := newRig(t)
	r.allow("get")
	r.put(spoke, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer, namespace: $N},
rules: [{apiGroups: [batch], resources: [jobs], verbs: [create, patch]}]}`) // it cannot even read the outcome
	once := job("once")
	r.deliver("w", asDeployer+configured(option("jobs.batch", "*", completes)), once)
	r.finish(once)
	r.remove(once)
	r.await("w", "Complete=True")
	assert.Nil(t, r.find(t, once))
}
