package work

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// dropPlaceholders removes what published manifests commonly hold without
// meaning it, and what enforcing would break.
func dropPlaceholders(kind schema.GroupKind, m manifest) {
	switch {
	case kind.Kind == "ClusterRole" && m["aggregationRule"] != nil:
		delete(m, "rules") // the controller manager fills them in
	case kind.Group == crdGroup:
		visit(m, dropEmptyCA, "spec", "conversion", "webhook", "clientConfig")
	case stageOf(kind) == stageExtensions:
		visit(m, dropEmptyCA, "webhooks", "clientConfig")
		visit(m, dropEmptyCA, "spec")
	case stageOf(kind) == stageWorkloads:
		for _, pod := range [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
			visit(m, dropShadowedEnv, append(pod, "containers")...)
			visit(m, dropShadowedEnv, append(pod, "initContainers")...)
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
// that counts, and server-side apply refuses duplicates.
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
		if again >= 0 && !slices.ContainsFunc(later[:again+1], func(v any) bool { return strings.Contains(text(v, "value"), "$("+name+")") }) {
			env = slices.Delete(env, i, i+1)
			container["env"] = env
		}
	}
}
