package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// WithoutManagedFields is a Trim for caches whose readers ignore field
// ownership. An update that lacks managedFields leaves them as they are.
func WithoutManagedFields[T metav1.Object](obj T) T {
	obj.SetManagedFields(nil)
	return obj
}

// Versioned is an object whose finalizers can be changed safely.
type Versioned interface {
	GetName() string
	GetResourceVersion() string
	GetFinalizers() []string
}

// SetFinalizer adds or removes a finalizer, provided that obj is still the
// stored version, and returns the result.
func (r Resource[T]) SetFinalizer(ctx context.Context, obj Versioned, finalizer string, present bool) (T, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = obj.GetResourceVersion()
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(obj.GetFinalizers()),
		func(f string) bool { return f == finalizer })
	if present {
		patch.Metadata.Finalizers = append(patch.Metadata.Finalizers, finalizer)
	}
	return r.Patch(ctx, obj.GetName(), types.MergePatchType, patch)
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// AtVersion starts a JSON patch that gets a conflict unless the object is at that version.
func AtVersion(resourceVersion string) []Operation {
	return []Operation{{Op: "replace", Path: "/metadata/resourceVersion", Value: resourceVersion}}
}

// Meta is the least metadata that makes an Object, for types that decode only
// a few fields.
type Meta struct {
	Namespace       string `json:"namespace"`
	Name            string `json:"name"`
	ResourceVersion string `json:"resourceVersion"`
}

// GetNamespace is part of Object.
func (n *Meta) GetNamespace() string { return n.Namespace }

// GetName is part of Object.
func (n *Meta) GetName() string { return n.Name }

// GetResourceVersion is part of Object.
func (n *Meta) GetResourceVersion() string { return n.ResourceVersion }
