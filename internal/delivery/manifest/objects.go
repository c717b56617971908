package manifest

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// identity leaves out the version: two versions name the same object.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (c *Reader) addValue(v Value) error {
	items, _ := v.Data.([]any)
	switch {
	case isKubernetes(v.Data):
		return c.add(v.doc, v.node, v.Data)
	case slices.ContainsFunc(items, func(item any) bool { return has(item, "apiVersion") && has(item, "metadata") }):
		return v.Errorf("objects in a bare list; put --- between them, or make them the items of a kind: List")
	}
	c.result.Skipped = append(c.result.Skipped, v.Place()+": not a Kubernetes object: it has no apiVersion and no kind")
	return nil
}

// isKubernetes also holds for an object whose type is misspelled or missing.
// To skip that would be to take it off its clusters.
func isKubernetes(value any) bool {
	fields, _ := value.(map[string]any)
	_, numbered := fields["apiVersion"].(int64) // as in Grafana's files
	named := has(fields["metadata"], "name")
	return has(fields, "kind") || has(fields, "apiVersion") && !numbered || named && slices.ContainsFunc(signs, func(sign string) bool {
		for key := range fields {
			if strings.EqualFold(key, sign) {
				return true
			}
		}
		return false
	})
}

// signs are the keys that, beside metadata.name, mark an object.
var signs = []string{"apiVersion", "kind", "spec", "data", "stringData"}

func has(value any, key string) bool {
	fields, _ := value.(map[string]any)
	_, found := fields[key]
	return found
}

// add takes an object or a list. node is where value was written.
func (c *Reader) add(d document, node *yaml.Node, value any) error {
	at := d.at(node.Line)
	fields, ok := value.(map[string]any)
	if !ok {
		return at.errorf("an item of a list must be an object")
	}
	obj := &unstructured.Unstructured{Object: fields}
	if err := checkType(obj); err != nil {
		return at.errorf("%w", err)
	}
	if isList(obj) {
		return c.addItems(d, node, obj)
	}
	if err := checkMetadata(obj); err != nil {
		return at.errorf("%s: %w", obj.GetKind(), err)
	}

	id := identity{obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName()}
	if first, twice := c.seen[id]; twice && !c.Repeats {
		return at.errorf("%s %q is also at %s; remove one", obj.GetKind(), path.Join(id.namespace, id.name), first)
	}
	if c.seen == nil {
		c.seen = map[identity]place{}
	}
	c.seen[id] = at
	c.result.Objects = append(c.result.Objects, obj)
	c.result.Places = append(c.result.Places, at.String())
	return nil
}

// isList tells a typed list from a custom kind such as AllowList, which has a name.
func isList(obj *unstructured.Unstructured) bool {
	kind := obj.GetKind()
	return kind == "List" || strings.HasSuffix(kind, "List") && has(obj.Object, "items") && obj.GetName() == ""
}

func (c *Reader) addItems(d document, node *yaml.Node, list *unstructured.Unstructured) error {
	items, ok := list.Object["items"].([]any)
	if !ok && (list.Object["items"] != nil || !has(list.Object, "items")) {
		return d.at(node.Line).errorf("%s must have a list named items", list.GetKind())
	}
	// Items that come through an alias are reported at the list.
	nodes := slices.Repeat([]*yaml.Node{{Line: node.Line}}, len(items))
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == "items" {
			copy(nodes, pair[1].Content)
		}
	}
	itemKind := strings.TrimSuffix(list.GetKind(), "List")
	for i, item := range items {
		// An API server leaves the type out of a typed list's items.
		if fields, ok := item.(map[string]any); ok && itemKind != "" {
			if fields["apiVersion"] == nil {
				fields["apiVersion"] = list.GetAPIVersion()
			}
			if fields["kind"] == nil {
				fields["kind"] = itemKind
			}
		}
		if err := c.add(d, nodes[i], item); err != nil {
			return err
		}
	}
	return nil
}

func checkType(obj *unstructured.Unstructured) error {
	if obj.GetKind() == "" {
		return errors.New("the object has no kind; add one, such as kind: ConfigMap")
	}
	// The rule that an API server applies to the kind of a custom resource.
	if len(validation.IsDNS1035Label(strings.ToLower(obj.GetKind()))) > 0 {
		return fmt.Errorf("kind %+q must be one word, such as ConfigMap", obj.GetKind())
	}
	if obj.GetAPIVersion() == "" {
		return fmt.Errorf("%s has no apiVersion; add one, such as apiVersion: v1", obj.GetKind())
	}
	if obj.GroupVersionKind().Version == "" {
		return fmt.Errorf("apiVersion %q must look like v1 or apps/v1", obj.GetAPIVersion())
	}
	return nil
}

// checkMetadata refuses what Unstructured's getters would silently read as empty.
func checkMetadata(obj *unstructured.Unstructured) error {
	metadata, _ := obj.Object["metadata"].(map[string]any)
	for _, field := range []string{"name", "namespace"} {
		if !isText(metadata[field]) {
			return fmt.Errorf("metadata.%s must be text; put it in quotes", field)
		}
	}
	if obj.GetName() == "" {
		if obj.GetGenerateName() != "" {
			return errors.New("metadata.generateName cannot be used, because the object must be found again; set metadata.name")
		}
		return errors.New("metadata.name is missing; add it")
	}
	for _, field := range []string{"labels", "annotations"} {
		entries, ok := metadata[field].(map[string]any)
		if !ok && metadata[field] != nil {
			return fmt.Errorf("metadata.%s must be a mapping, as in `key: value`", field)
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if !isText(entries[key]) {
				return fmt.Errorf("the value of %q in metadata.%s must be text; put it in quotes", key, field)
			}
		}
	}
	return nil
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok || value == nil
}
