package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

const asDeployer = "executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: $N, name: deployer}}}\n"

// allow sets what the executor may do to ConfigMaps, which is all that it may do.
func (r *rig) allow(verbs string) {
	r.t.Helper()
	r.put(spoke, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer, namespace: $N},
rules: [{apiGroups: [""], resources: [configmaps], verbs: [`+verbs+`]}]}`)
	r.put(spoke, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer, namespace: $N},
subjects: [{kind: ServiceAccount, name: deployer, namespace: $N}], roleRef: {kind: Role, name: deployer}}`)
}

func TestExecutor(t *testing.T) {
	r := newRig(t)
	r.allow("get, create, patch")
	one := configMap("one", "a: '1'")
	spec := asDeployer + configured(
		option("configmaps", "one", "feedbackRules: [{type: JSONPaths, jsonPaths: [{name: b, path: .data.b}]}]"))
	r.submit("w", spec, one, namespace("$N-forbidden"))
	work := r.await("w", "Applied=False")
	assert.Contains(t, conditionOf(t, work, 1, "Applied").Message, "system:serviceaccount:"+r.name+":deployer")
	assert.Nil(t, r.find(t, namespace("$N-forbidden")))

	r.deliver("w", spec, one)
	r.edit(one, `{data: {a: drifted, b: seen}}`)
	r.awaitField(one, "data.a", "'1'")
	r.awaitFeedback("w", 0, "{b: seen}")

	r.startDelete("w")
	assert.Contains(t, conditionOf(t, r.await("w", "Deleting=True"), -1, "Deleting").Message, "cannot delete")
	r.get(one)
	r.allow("get, create, patch, delete")
	r.awaitDeleted("w")
	assert.Nil(t, r.find(t, one))

	for _, e := range spoke.requests(t, 0, r.name) {
		if e.Resource == "configmaps" && e.Verb != "list" && e.Verb != "watch" {
			assert.Equal(t, "system:serviceaccount:"+r.name+":deployer", e.ImpersonatedUser, "%+v", e)
		}
	}
}

func secret(name, fields string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: $N}, %s}`, name, fields)
}

// assertUntold checks that a value is in no status, event or log, plain or in base64.
func (r *rig) assertUntold(value string, works ...string) {
	r.t.Helper()
	told := logOf(r.t, r.agent)
	for _, name := range works {
		status, err := json.Marshal(r.await(name).Status)
		require.NoError(r.t, err)
		told += string(status)
	}
	for _, p := range []*plane{hub, spoke} {
		events, err := kube.Events.On(p.client).List(r.t.Context(), kube.Selector{})
		require.NoError(r.t, err)
		told += fmt.Sprint(events)
	}
	assert.NotContains(r.t, told, value)
	assert.NotContains(r.t, told, base64.StdEncoding.EncodeToString([]byte(value)))
}

func TestExecutorCannotReadThroughTheAgent(t *testing.T) {
	r := newRig(t)
	const value = "hunter2-of-another-work"
	r.allow("get")
	const peek = `feedbackRules: [{type: JSONPaths, jsonPaths: [{name: v, path: .data.key}]}]`
	r.deliver("owner", "", secret("s", "stringData: {key: "+value+"}"))
	r.submit("reader", asDeployer+configured(option("secrets", "s", peek+", updateStrategy: {type: ReadOnly}")),
		secret("s", ""))
	r.submit("writer", asDeployer+configured(option("secrets", "s", peek)), secret("s", ""))
	assert.Equal(t, "FetchingResourceFailed",
		conditionOf(t, r.await("reader", "Available=Unknown/ResourcesStatusUnknown"), 0, "Available").Reason)
	r.await("writer", "Applied=False", "Available=Unknown")
	r.assertUntold(value, "reader", "writer")

	r.deliver("allowed", configured(option("secrets", "s", peek+", updateStrategy: {type: ReadOnly}")), secret("s", ""))
	r.awaitFeedback("allowed", 0, "{v: "+base64.StdEncoding.EncodeToString([]byte(value))+"}")
	r.delete("writer")
	r.get(secret("s", ""))
}

func TestSecretValuesAreNeverTold(t *testing.T) {
	r := newRig(t)
	const value = "correct-horse-battery"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	good := secret("good", "stringData: {key: "+value+"}")
	r.submit("w", configured(option("secrets", "good", `conditionRules: [
{type: CEL, condition: Told, celExpressions: ["true"], messageExpression: "object.data.key"},
{type: CEL, condition: Failing, celExpressions: ["{'a': true}[object.data.key]"]}]`)),
		good,
		secret("not-base64", "data: {key: "+value+"}"),
		secret("not-a-map", "data: "+value),
		secret("bad-type", "type: ["+value+"]"),
		secret("docker", "type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: "+encoded+"}"),
		secret("as-key", "stringData: {key: "+value+"}, immutable: "+value),
	)
	work := r.await("w", "Applied=False")
	assert.Contains(t, conditionOf(t, work, 1, "Applied").Message, "data.key is not base64")
	assert.Contains(t, conditionOf(t, work, 4, "Applied").Message, "data[.dockerconfigjson]", "the field is still named")
	r.edit(good, `{stringData: {key: `+value+`-edited}}`)
	r.awaitEvent(spoke, "secrets "+r.name+"/good", ".data.key")
	r.assertUntold(value, "w")
}
