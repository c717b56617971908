package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// liveObject is an object as the cluster has it.
type liveObject struct {
	kube.Meta `json:"metadata"`
	body      json.RawMessage
}

func (o *liveObject) UnmarshalJSON(data []byte) error {
	var m manifest
	err := m.UnmarshalJSON(data)
	o.Meta, o.body = m.Metadata, m.body
	return err
}

type objectKey struct{ kind, namespace, name string }

// objectsOf returns what the cluster holds under a batch's label, of the batch's kinds.
func (t *trial) objectsOf(ctx context.Context, b *batch) (map[objectKey]json.RawMessage, error) {
	objects, listed := map[objectKey]json.RawMessage{}, map[metav1.TypeMeta]bool{}
	for _, m := range b.manifests() {
		if listed[m.TypeMeta] {
			continue
		}
		listed[m.TypeMeta] = true
		resource, err := resourceOf[*liveObject](ctx, t.cluster.client, t.cluster.discovery, m)
		if err != nil {
			return nil, err
		}
		items, err := resource.List(ctx, kube.Selector{Labels: batchLabel + "=" + b.name})
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			objects[objectKey{m.Kind, item.Namespace, item.Name}] = item.body
		}
	}
	return objects, nil
}

// checkDelivered fails unless the cluster has exactly the batch's objects, with all of their fields.
func (t *trial) checkDelivered(ctx context.Context, b *batch) error {
	objects, err := t.objectsOf(ctx, b)
	if err != nil {
		return err
	}
	return compare(b.manifests(), objects)
}

func compare(manifests []manifest, objects map[objectKey]json.RawMessage) error {
	if len(objects) != len(manifests) {
		return fmt.Errorf("MISMATCH: the cluster has %d objects of the %d that were delivered", len(objects), len(manifests))
	}
	for _, m := range manifests {
		key := objectKey{m.Kind, m.Metadata.Namespace, m.Metadata.Name}
		if objects[key] == nil {
			return fmt.Errorf("MISMATCH: the cluster lacks %v", key)
		}
		var want, got fields
		must(json.Unmarshal(m.body, &want))
		must(json.Unmarshal(objects[key], &got))
		// The items of a list may lack these.
		delete(want, "apiVersion")
		delete(want, "kind")
		if path, found := difference(want, got); found {
			return fmt.Errorf("MISMATCH: %v differs from its manifest at %s", key, path)
		}
	}
	return nil
}

// difference finds a place where got lacks what want has. Further keys, such as defaults, are no difference.
func difference(want, got any) (path string, found bool) {
	switch want := want.(type) {
	case fields:
		got, ok := got.(fields)
		if !ok {
			return "", true
		}
		for key, value := range want {
			if path, found := difference(value, got[key]); found {
				return "." + key + path, true
			}
		}
		return "", false
	case []any:
		got, _ := got.([]any)
		if len(got) != len(want) {
			return "", true
		}
		for i := range want {
			if path, found := difference(want[i], got[i]); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
		return "", false
	}
	return "", want != got
}

// checkGone fails if an object or an inventory of the batch remains.
func (t *trial) checkGone(ctx context.Context, b *batch) error {
	objects, err := t.objectsOf(ctx, b)
	if err != nil {
		return err
	}
	for key := range objects {
		return fmt.Errorf("MISMATCH: %d objects outlived their works, among them %v", len(objects), key)
	}
	inventories, err := kube.Metadata(kube.AppliedManifestWorks).On(t.cluster.client).List(ctx, kube.Selector{})
	if err != nil {
		return err
	}
	for _, inventory := range inventories {
		_, name, _ := strings.Cut(inventory.Name, "-")
		if slices.ContainsFunc(b.works, func(w work) bool { return w.name == name }) {
			return fmt.Errorf("MISMATCH: AppliedManifestWork %s outlived its work", inventory.Name)
		}
	}
	return nil
}
