package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokelet/spokelet/internal/manifest"
	"github.com/spokelet/spokelet/pkg/bundle"
)

// Files reads a user's own files, folders, and stdin for "-", and gives each
// object the namespace that kubectl would. namespace is that of -n, if it was
// given. Errors and skipped may hold any character of the files.
func Files(_ context.Context, paths []string, stdin io.Reader, namespace string) (objects []bundle.Object, skipped []string, err error) {
	input, err := manifest.Read(paths, stdin)
	if err != nil {
		return nil, nil, err
	}
	if len(input.Objects) == 0 {
		return nil, input.Skipped, errors.New("the input holds no Kubernetes object: check -f; to remove a work, use `spokectl delete work`")
	}
	objects, err = finish(input.Objects, func(obj *unstructured.Unstructured) (string, error) {
		own := obj.GetNamespace()
		if own != "" && namespace != "" && own != namespace {
			return "", fmt.Errorf("%s %s is in namespace %q, but -n says %q: drop -n, or change the manifest", obj.GetKind(), obj.GetName(), own, namespace)
		}
		return cmp.Or(own, namespace, "default"), nil
	})
	return objects, input.Skipped, err
}
