package apply

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokelet/spokelet/pkg/work/object"
)

// podSpecPaths are where the built-in workloads keep their pod's spec.
var podSpecPaths = [][]string{
	{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"},
}

// dropPlaceholders removes values that published manifests commonly have without
// meaning them. Enforcing those would undo the work of a controller, or be refused.
func dropPlaceholders(kind schema.GroupKind, m manifest) {
	switch {
	case kind.Kind == "ClusterRole" && m["aggregationRule"] != nil:
		delete(m, "rules") // the controller manager fills them in
	case kind.Group == object.CRDGroup:
		visit(m, dropEmptyCA, "spec", "conversion", "webhook", "clientConfig")
	case object.StageOf(kind) == object.StageExtensions:
		visit(m, dropEmptyCA, "webhooks", "clientConfig")
		visit(m, dropEmptyCA, "spec")
	case object.StageOf(kind) == object.StageWorkloads:
		for _, pod := range podSpecPaths {
			visit(m, dropShadowedEnv, slices.Concat(pod, []string{"containers"})...)
			visit(m, dropShadowedEnv, slices.Concat(pod, []string{"initContainers"})...)
		}
	}
}

// visit calls do for each map at path, going through every element of a list.
func visit(parent map[string]any, do func(map[string]any), path ...string) {
	if len(path) == 0 {
		do(parent)
		return
	}
	children, isList := parent[path[0]].([]any)
	if !isList {
		children = []any{parent[path[0]]}
	}
	for _, each := range children {
		if next, ok := each.(map[string]any); ok {
			visit(next, do, path[1:]...)
		}
	}
}

// dropEmptyCA leaves the field to a CA injector. "Cg==" is a newline.
func dropEmptyCA(config map[string]any) {
	if ca, _ := config["caBundle"].(string); ca == "" || ca == "Cg==" {
		delete(config, "caBundle")
	}
}

// dropShadowedEnv keeps only the last variable of each name. That is the one
// that counts, and server-side apply refuses duplicates. An earlier one stays if
// another variable refers to it.
func dropShadowedEnv(container map[string]any) {
	env, _ := container["env"].([]any)
	text := func(variable any, field string) string {
		fields, _ := variable.(map[string]any)
		value, _ := fields[field].(string)
		return value
	}
	for i := len(env) - 2; i >= 0; i-- {
		name, later := text(env[i], "name"), env[i+1:]
		again := slices.IndexFunc(later, func(v any) bool { return text(v, "name") == name })
		refersToIt := func(v any) bool { return strings.Contains(text(v, "value"), "$("+name+")") }
		if again >= 0 && !slices.ContainsFunc(later[:again+1], refersToIt) {
			env = slices.Delete(env, i, i+1)
			container["env"] = env
		}
	}
}
