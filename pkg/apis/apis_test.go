package apis

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/manifests"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestSchemeHasEveryResourceThatWeDefine(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, AddToScheme(scheme))
	paths, err := fs.Glob(manifests.Charts, "*/crds/*.yaml")
	require.NoError(t, err)
	charts := map[string][]string{}
	for _, path := range paths {
		data, err := manifests.Charts.ReadFile(path)
		require.NoError(t, err)
		var crd apiextensionsv1.CustomResourceDefinition
		require.NoError(t, yaml.Unmarshal(data, &crd))
		if crd.Spec.Group != v1alpha1.Group && crd.Spec.Group != infov1beta1.Group {
			continue
		}
		names := crd.Spec.Names
		chart, _, _ := strings.Cut(path, "/")
		charts[names.Kind] = append(charts[names.Kind], chart)
		for _, version := range crd.Spec.Versions {
			groupVersion := schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}
			assert.True(t, scheme.Recognizes(groupVersion.WithKind(names.Kind)), names.Kind)
			assert.True(t, scheme.Recognizes(groupVersion.WithKind(names.ListKind)), names.ListKind)
		}
	}
	assert.Equal(t, []string{"hub"}, charts["ManagedClusterInfo"])
	assert.Equal(t, []string{"gce"}, charts["GCEMachine"])
}
