package stock

import (
	"crypto/md5"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

func TestStockHash(t *testing.T) {
	const manifest = `{"kind": "Thing", "metadata": {"name": "a", "uid": "u"}, "spec": {"replicas": 2, "size": 10000000, "templates": [{"metadata": {"creationTimestamp": null}}]}}`
	want := md5.Sum(
		[]byte("&{map[kind:Thing metadata:map[name:a] spec:map[size:10000000 templates:[map[metadata:map[]]]]]}"))
	assert.Equal(t, fmt.Sprintf("%x", want),
		Hash([]byte(manifest), []ignore.Path{{{Key: "spec", Index: -1}, {Key: "replicas", Index: -1}}}))
}

func inventoryOf(hub, record string) *workv1.AppliedManifestWork {
	stored := &workv1.AppliedManifestWork{Spec: workv1.AppliedManifestWorkSpec{HubHash: hub}}
	stored.Annotations = map[string]string{v1alpha1.AnnotationRecord: record}
	return stored
}

func TestLeftFor(t *testing.T) {
	assert.True(t, LeftFor(inventoryOf("hub", ""), "hub"))
	assert.False(t, LeftFor(inventoryOf("other", ""), "hub"))
	assert.False(t, LeftFor(inventoryOf("", ""), ""), "the hub is unknown")
	assert.False(t, LeftFor(inventoryOf("hub", "{}"), "hub"), "another of our agents")
	marked := inventoryOf("earlier", "{}")
	marked.Annotations[v1alpha1.AnnotationFromStock] = "hub"
	assert.True(t, LeftFor(marked, "hub"))
	assert.False(t, LeftFor(marked, "earlier"))
}
