package e2e

import (
	"fmt"
	"strings"
)

func configMap(name, data string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $N}, data: {%s}}`, name, data)
}

func namespace(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
}

// deployment has one container; spec and container are further fields of each.
func deployment(name, spec, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: $N}, spec: {
selector: {matchLabels: {app: %[1]s}},
template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, %[3]s}]}}, %[2]s}}`, name, spec, container)
}

func job(name string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: $N}, spec: {
template: {spec: {restartPolicy: Never, containers: [{name: main, image: batch}]}}}}`, name)
}

// widgetCRD defines a schemaless kind in a group of the test's own. The first version is stored.
func widgetCRD(versions ...string) string {
	var listed []string
	for i, version := range versions {
		listed = append(listed, fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}},
schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, version, i == 0))
	}
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$N.example.com},
spec: {group: $N.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [` + strings.Join(listed, ", ") + `]}}`
}

func widget(version, name, spec string) string {
	return fmt.Sprintf(`{apiVersion: $N.example.com/%s, kind: Widget, metadata: {name: %s, namespace: $N}, spec: {%s}}`,
		version, name, spec)
}

// annotated adds annotations to one of the manifests above.
func annotated(manifest, annotations string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

// inNamespace moves one of the manifests above.
func inNamespace(manifest, namespace string) string {
	return strings.Replace(manifest, "namespace: $N", "namespace: "+namespace, 1)
}

// configured is a spec with one manifestConfig for each of settings, which option makes.
func configured(options ...string) string {
	return "manifestConfigs: [" + strings.Join(options, ", ") + "]"
}

// option is a manifestConfig for objects of resource, which is written name.group.
func option(resource, name, settings string) string {
	resource, group, _ := strings.Cut(resource, ".")
	return fmt.Sprintf(`{resourceIdentifier: {group: %q, resource: %s, namespace: $N, name: %q}, %s}`, group, resource,
		name, settings)
}

func replaceOnce(text, old, with string) string { return strings.Replace(text, old, with, 1) }
