package jsonpath

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/json"
	kube "k8s.io/client-go/util/jsonpath"
	"pgregory.net/rapid"
)

func sample(t *testing.T) map[string]any {
	t.Helper()
	var obj map[string]any
	require.NoError(t, json.Unmarshal([]byte(`{
		"labels": {"b": "2", "a.io/x": "1", "c": "3"},
		"items": [
			{"name": "a", "n": 1, "on": true, "port": "http", "sub": [{"name": "x"}]},
			{"name": "b", "n": 2, "on": false, "port": 80, "ratio": 0.5},
			{"name": "c", "n": 3, "on": true, "ratio": 2}
		]}`), &obj))
	return obj
}

func values(t *testing.T, obj map[string]any, expr string) []any {
	t.Helper()
	matches, err := Find(obj, expr)
	require.NoError(t, err, expr)
	var found []any
	for _, m := range matches {
		found = append(found, m.Value)
	}
	return found
}

func TestFindAgreesWithClientGo(t *testing.T) {
	obj := sample(t)
	for _, expr := range []string{
		`.labels.b`, `$.labels.b`, `.labels.a\.io/x`, `.labels['a\.io/x']`, `['labels']['b','c']`, `.nothing.here`,
		`.items[0]`, `.items[-1].name`, `.items[*].name`, `.items.*.n`, `.items[1:].n`, `.items[:-1].n`, `.items[::2].n`,
		`.items[-2:].n`, `.items[2,0].n`, `.items[*]['name','n']`, `..ratio`, `.items..name`,
		`.items[?(@.name=="b")].n`, `.items[?(@.name != 'b')].n`, `.items[?(@.name>"a")].n`, `.items[?(@.ratio)].n`,
		`.items[?(@.n>=2)].n`, `.items[?(@.n<2)].n`, `.items[?(@.n<=2)].n`, `.items[?(@.n==@.n)].n`,
		`.items[?(@.on==true)].n`, `.items[?(@.on!=true)].n`, `.items[?(@.sub[0].name=="x")].n`,
	} {
		reference := kube.New("").AllowMissingKeys(true)
		require.NoError(t, reference.Parse("{"+expr+"}"))
		results, err := reference.FindResults(obj)
		require.NoError(t, err, expr)
		var want []any
		for _, result := range results[0] {
			want = append(want, result.Interface())
		}
		require.Equal(t, want, values(t, obj, expr), expr)
	}
}

func TestFindWhereClientGoFailsOrVaries(t *testing.T) {
	for expr, want := range map[string][]any{
		`.labels.*`:                           {"1", "2", "3"},
		`.items[7]`:                           nil,
		`.items[-7]`:                          nil,
		`.items[1:9].name`:                    {"b", "c"},
		`.items[1::9223372036854775807].name`: {"b"},
		`.labels[0]`:                          nil,
		`.labels[?(@.b=="2")]`:                nil,
		`.items[?(@.port==80)].name`:          {"b"},
		`.items[?(@.port!="http")].name`:      {"b"},
		`.items[?(@.ratio>0.25)].name`:        {"b", "c"},
		`.items[?(@.ratio<1)].name`:           {"b"},
	} {
		require.Equal(t, want, values(t, sample(t), expr), expr)
	}
}

func TestSteps(t *testing.T) {
	matches, err := Find(sample(t), `.items[?(@.name=="c")].n`)
	require.NoError(t, err)
	require.Len(t, matches, 1)
	require.Equal(t, []Step{{"items", -1}, {"", 2}, {"n", -1}}, matches[0].Steps())
}

func TestFindRefuses(t *testing.T) {
	for expr, want := range map[string]string{
		`items`:                   "start each field with a dot",
		`.none[?(@.name==b)]`:     "quote strings",
		`{.items}`:                "not a JSONPath",
		`.items[`:                 "not a JSONPath",
		`.a}{.b`:                  "without braces",
		`.items.`:                 "no field name",
		`.items[0,::0]`:           "step is not positive",
		`.items[?(@.name="b")]`:   "unknown operator =",
		strings.Repeat(".a", 513): "longer than 1024 bytes",
	} {
		_, err := Find(sample(t), expr)
		require.ErrorContains(t, err, want, expr)
	}
}

func TestFindBoundsItsWork(t *testing.T) {
	var nested any = "leaf"
	for range 40 {
		nested = []any{nested}
	}
	for _, step := range []string{"[0,0]", "..[0]"} {
		_, err := Find(map[string]any{"a": nested}, ".a"+strings.Repeat(step, 20))
		require.ErrorContains(t, err, "visits more than", step)
	}
}

func TestAnyMatchIsWhereItsStepsSay(t *testing.T) {
	obj := sample(t)
	piece := rapid.SampledFrom([]string{
		".items", ".labels", ".name", ".sub", "..", ".*", "[*]", "[0]", "[-1]", "[1:]", "[0,2]", "[?(@.n>1)]", "[?(", ")]",
		"'", "[", "]", "@", `\`,
	})
	rapid.Check(t, func(t *rapid.T) {
		matches, _ := Find(obj, strings.Join(rapid.SliceOfN(piece, 1, 4).Draw(t, "pieces"), ""))
		for _, m := range matches {
			var node any = obj
			for _, step := range m.Steps() {
				if step.Index < 0 {
					node = node.(map[string]any)[step.Key]
				} else {
					node = node.([]any)[step.Index]
				}
			}
			require.Equal(t, m.Value, node)
		}
	})
}
