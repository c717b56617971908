package ignore

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/json"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"
)

const pod = `
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  annotations: {prometheus.io/scrape: "true", a~1: x, token: hunter2}
spec:
  priority: 3
  hostname: null
  containers:
  - {name: app, image: "app:1", ports: [{containerPort: 80}, {containerPort: 443}], env: [{name: A}]}
  - {name: istio-proxy, image: "proxy:1"}
  - {name: istio-log, image: "log:1"}
`

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	var obj map[string]any
	require.NoError(t, json.Unmarshal(data, &obj))
	return obj
}

func jsonPaths(e ...string) workv1.IgnoreField { return workv1.IgnoreField{JSONPaths: e} }
func pointers(e ...string) workv1.IgnoreField  { return workv1.IgnoreField{JSONPointers: e} }
func jq(e ...string) workv1.IgnoreField        { return workv1.IgnoreField{JQPathExpressions: e} }

func TestResolve(t *testing.T) {
	const scrape = `.metadata.annotations.prometheus\.io/scrape`
	for _, tt := range []struct {
		field workv1.IgnoreField
		want  string // with C for .spec.containers
	}{
		{jsonPaths(".spec.priority", ".spec.hostname", ".spec.gone"), ".spec.hostname .spec.priority"},
		{jsonPaths(scrape), scrape},
		{jsonPaths(".spec.containers[*].image"), "C[0].image C[1].image C[2].image"},
		{jsonPaths(`.spec.containers[?(@.name=="istio-proxy")]`, ".spec.containers[9]"), "C[1]"},
		{jsonPaths("..containerPort"), "C[0].ports[0].containerPort C[0].ports[1].containerPort"},

		{pointers("/metadata/annotations/prometheus.io~1scrape", "/metadata/annotations/a~01"), ".metadata.annotations.a~1 " + scrape},
		{pointers("/spec/containers/1/image", "/spec/containers/-1"), "C[1].image C[2]"},
		{pointers("/spec/containers/3", "/spec/containers/-", "/spec/containers/-4", "/spec/containers/x", "/spec/priority/x", "/"), ""},

		{jq(".spec.priority, .spec.hostname, .spec.gone.too"), ".spec.hostname .spec.priority"},
		{jq(`.metadata.annotations."prometheus.io/scrape" # comment`), scrape},
		{jq(`.metadata.annotations | .[keys[] | select(test("^prom"))]`), scrape},
		{jq(`.metadata.annotations | keys[] as $k | select($k | startswith("prom" + "etheus")) | .[$k]`), scrape},
		{jq(`.spec.containers[] | select(.name | startswith("istio-"))`), "C[1] C[2]"},
		{jq(`.spec.containers[] | select(.name | IN("app", "other")).image`), "C[0].image"},
		{jq(`.spec.containers[] | select([.name] | inside(["istio-log"]))`), "C[2]"},
		{jq(`.spec.containers[] | select(.env // [] | map(.name) | contains(["A"]))`), "C[0]"},
		{jq(`.spec.containers[] | if .image | split(":")[0] == "log" then .image else empty end`), "C[2].image"},
		{jq(`.spec.containers[].ports[] | select(.containerPort > 80)`), "C[0].ports[1]"},
		{jq(`.. | objects | select(. == {containerPort: 80})`), "C[0].ports[0]"},
		{jq(".spec.containers[-1]", ".spec.containers[7]", ".spec.containers[-7]", ".spec.gone[0]", ".spec.gone[1:]"), "C[2]"},
		{jq(".spec.containers[1:]"), "C[1] C[2]"},
		{jq(".spec.containers[1:9][-1:][].image", ".spec.containers[0.5]"), "C[0] C[2].image"},
		{jq(`.spec.volumes[] | select(.name == "x")`, ".spec.volumes | .[]", ".spec.volumes[]?"), ""},

		{workv1.IgnoreField{JSONPaths: []string{".spec.priority"}, JSONPointers: []string{"/spec/priority"}, JQPathExpressions: []string{".spec"}}, ".spec .spec.priority"},
	} {
		manifest := parse(t, pod)
		paths, err := Resolve(t.Context(), manifest, tt.field)
		require.NoError(t, err)
		var got []string
		for _, p := range paths {
			got = append(got, strings.Replace(p.String(), ".spec.containers", "C", 1))
		}
		assert.Equal(t, tt.want, strings.Join(got, " "), "%+v", tt.field)
		require.Equal(t, parse(t, pod), manifest)
	}
}

func TestResolveRefuses(t *testing.T) {
	for want, fields := range map[string][]workv1.IgnoreField{
		"identifies the object": {
			jsonPaths(""), jsonPaths("."), jsonPaths("$"), jsonPaths(".kind"), jsonPaths(".metadata.*"), jsonPaths("..name"),
			pointers(""), pointers("/apiVersion"), pointers("/metadata/namespace"), jq("."), jq(".metadata"), jq(".."),
		},
		`jsonPaths: ".spec[" is not a JSONPath`:         {jsonPaths(".spec[")},
		`jsonPointers: "spec" must start with a slash`:  {pointers("spec")},
		`jsonPointers: "/gone/a~b" has a bad escape`:    {pointers("/gone/a~b")},
		`jqPathExpressions: ".a), (.b" is not valid jq`: {jq(".a), (.b")},
		"is not valid jq":        {jq(""), jq("$undefined")},
		"longer than 1024 bytes": {jq(strings.Repeat(".a", 513))},
		"does not give paths": {jq("1"), jq(".metadata.annotations.token.x"), jq(".metadata.annotations.token " +
			"| ascii_upcase")},
		"ran longer than 1s":     {jq("range(1e18) | empty")},
		"more than 10000 fields": {jq("range(1e18) as $i | .spec")},
		"is not supported": {
			jq("env"), jq("$ENV"), jq("input"), jq("inputs"), jq("halt"), jq("error(.)"), jq(`import "a" as a; .b`),
			jq(`select("x" * 1000)`), jq(`select(. + .)`), jq(`select([range(1000)])`), jq(`select([., .])`), jq(`select({a: ., b: .})`),
			jq(`select("\(.)\(.)")`), jq(`."\(.)"`), jq(`.a["\(.)"]`), jq(`select({"\(.)": 1})`), jq(`select(@base64)`), jq(`select(tojson)`),
			jq(`def f: .a; f`), jq(`recurse(.a; . != null)`), jq(`select(map(., .))`), jq(`.a[1000] = 1`),
			jq(`reduce .[] as $x (.; .)`), jq(`. as {(env): $x} | .a`), jq(`if . then . elif env then . end`), jq(`try -env`),
		},
	} {
		for _, field := range fields {
			_, err := Resolve(t.Context(), parse(t, pod), field)
			if assert.ErrorContains(t, err, want, "%+v", field) {
				assert.NotContains(t, err.Error(), "hunter2")
			}
		}
	}
}

func TestResolveCapsAllFormsTogether(t *testing.T) {
	manifest := map[string]any{"a": slices.Repeat([]any{"x"}, maxPaths), "b": "x"}
	paths, err := Resolve(t.Context(), manifest, jsonPaths(".a[*]"))
	require.NoError(t, err)
	require.Len(t, paths, maxPaths)
	_, err = Resolve(t.Context(), manifest, jsonPaths(".a[*]", ".b"))
	require.ErrorContains(t, err, "more than 10000 fields")
}

func TestResolveStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Resolve(ctx, parse(t, pod), jq(".spec"))
	require.ErrorIs(t, err, context.Canceled)
}

func TestHasPrefix(t *testing.T) {
	p := Path{key("a"), {Index: 0}, key("b")}
	assert.True(t, p.HasPrefix(nil))
	assert.True(t, p.HasPrefix(p[:2]))
	assert.True(t, p.HasPrefix(p))
	assert.False(t, p[:2].HasPrefix(p))
	assert.False(t, p.HasPrefix(Path{key("a"), {Index: 1}}))
}
