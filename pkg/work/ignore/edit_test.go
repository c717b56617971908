package ignore

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
)

func TestRemoveMatchesRebuildingWithout(t *testing.T) {
	const text = `{a: [[1, 2, 3], {b: [4, 5, {c: 6}], d: null}, 7, 8], e: {f: 9, "": 0}}`
	all, err := Resolve(t.Context(), parse(t, text), jq(".[] | .."))
	require.NoError(t, err)
	all = append(all, Path{key("gone"), key("x")}, Path{key("a"), {Index: 9}}, Path{key("e"), {Index: 0}})
	original := parse(t, text)

	rapid.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOf(rapid.SampledFrom(all)).Draw(t, "paths")
		removed := map[string]bool{}
		for _, p := range paths {
			removed[p.String()] = true
		}
		var without func(node any, at Path) any
		without = func(node any, at Path) any {
			switch node := node.(type) {
			case map[string]any:
				kept := map[string]any{}
				for name, value := range node {
					if p := slices.Concat(at, Path{key(name)}); !removed[p.String()] {
						kept[name] = without(value, p)
					}
				}
				return kept
			case []any:
				kept := []any{}
				for i, value := range node {
					if p := slices.Concat(at, Path{{Index: i}}); !removed[p.String()] {
						kept = append(kept, without(value, p))
					}
				}
				return kept
			}
			return node
		}
		manifest := runtime.DeepCopyJSON(original)
		Remove(manifest, paths)
		require.Equal(t, without(original, nil), any(manifest))
	})
}

func TestKeepLive(t *testing.T) {
	for _, tt := range []struct{ name, paths, manifest, live, want string }{
		{"takes the live value", ".a, .b", `{a: 1, b: {x: 1}, c: 1}`, `{a: 2, b: {z: 2}, c: 2}`, `{a: 2, b: {z: 2}, c: 1}`},
		{"removes what live lacks", ".a, .b.x", `{a: 1, b: {x: 1, z: 1}}`, `{}`, `{b: {z: 1}}`},
		{"nested paths", ".a, .a[0].v", `{a: [{name: p, v: 1}]}`, `{a: [{name: q, v: 2}]}`, `{a: [{name: q, v: 2}]}`},
		{"injected sidecar and reordering", ".l[].v",
			`{l: [{name: a, v: 1}, {name: b, v: 1}]}`, `{l: [{name: side, v: 9}, {name: b, v: 3}, {name: a, v: 2}]}`,
			`{l: [{name: a, v: 2}, {name: b, v: 3}]}`},
		{"new element keeps its values", ".l[].v",
			`{l: [{name: new, v: 1}, {name: a, v: 1}]}`, `{l: [{name: a}]}`, `{l: [{name: new, v: 1}, {name: a}]}`},
		{"new list keeps its values", ".s.l[].v", `{s: {l: [{name: new, v: 1}]}}`, `{}`, `{s: {l: [{name: new, v: 1}]}}`},
		{"selected elements that live lacks go", ".l[]",
			`{l: [{name: a}, {name: b}, {name: c}, {name: d}]}`, `{l: [{name: d, v: 2}, {name: b}]}`, `{l: [{name: b}, {name: d, v: 2}]}`},
		{"lists in lists", ".l[].env[].v",
			`{l: [{name: a, env: [{name: p, v: 1}, {name: q, v: 1}]}]}`, `{l: [{name: side}, {name: a, env: [{name: q, v: 2}]}]}`,
			`{l: [{name: a, env: [{name: p, v: 1}, {name: q, v: 2}]}]}`},
		{"a volume mounted twice", ".l[].v",
			`{l: [{name: a, mountPath: /x, v: 1}, {name: a, mountPath: /y, v: 1}]}`, `{l: [{name: a, mountPath: /y, v: 2}]}`,
			`{l: [{name: a, mountPath: /x, v: 1}, {name: a, mountPath: /y, v: 2}]}`},
		{"a port with two protocols, one defaulted", ".l[].v",
			`{l: [{port: 53, v: 1}, {port: 53, protocol: UDP, v: 1}]}`, `{l: [{port: 53, protocol: UDP, v: 3}, {port: 53, protocol: TCP, v: 2}]}`,
			`{l: [{port: 53, v: 2}, {port: 53, protocol: UDP, v: 3}]}`},
		{"name outranks other keys", ".l[].v",
			`{l: [{name: a, port: 1, v: 1}]}`, `{l: [{name: a, port: 2, v: 2}]}`, `{l: [{name: a, port: 1, v: 2}]}`},
		{"the key itself is ignored", ".l[0].port", `{l: [{port: 80}, {port: 90}]}`, `{l: [{port: 81}, {port: 90}]}`, `{l: [{port: 81}, {port: 90}]}`},
		{"no key: by index", ".l[].v", `{l: [{v: 1}, {v: 1}]}`, `{l: [{v: 2}]}`, `{l: [{v: 2}, {v: 1}]}`},
		{"scalars: by index", ".l[1:]", `{l: [a, b, c, d]}`, `{l: [p, q]}`, `{l: [a, q]}`},
		{"a key that is not a scalar", ".l[].v", `{l: [{port: {a: 1}, v: 1}]}`, `{l: [{port: {a: 2}, v: 2}]}`, `{l: [{port: {a: 1}, v: 2}]}`},
		{"live has another type", ".a.b", `{a: {b: 1}}`, `{a: [1]}`, `{a: {}}`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			manifest, live := parse(t, tt.manifest), parse(t, tt.live)
			paths, err := Resolve(t.Context(), manifest, jq(tt.paths))
			require.NoError(t, err)
			KeepLive(manifest, live, paths)
			require.Equal(t, parse(t, tt.want), manifest)
			require.Equal(t, parse(t, tt.live), live)
		})
	}
}

func TestKeepLiveSharesNothingWithLive(t *testing.T) {
	manifest, live := parse(t, `{a: {b: 1}}`), parse(t, `{a: {b: 2}}`)
	KeepLive(manifest, live, []Path{{key("a")}})
	Remove(manifest, []Path{{key("a"), key("b")}})
	require.Equal(t, parse(t, `{a: {b: 2}}`), live)
}
