package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestAnEmptiedFile(t *testing.T) {
	start := func() *world {
		w := newWorld(t, false)
		w.items, w.files = map[string]item{
			"a": {bundle: "app"}, "b": {bundle: "app"},
		}, map[string]bool{
			"b.yaml":     true,
			"never.yaml": false,
		}
		w.settle()
		return w
	}

	w := start()
	delete(w.items, "b")
	w.files["b.yaml"] = false
	p := w.hub(always)
	assert.Contains(t, p.Waits["app"].Reason, "b.yaml gives nothing any more, and Mouse n/b would be deleted")
	assert.Empty(t, slices.Concat(p.First, p.Then))
	delete(w.files, "b.yaml")
	w.settle()
	assert.Equal(t, map[string]string{"app": "a"}, w.layout(), "a file that never gave anything holds nothing up")

	w = start()
	w.items["b"], w.files["b.yaml"] = item{bundle: "other"}, false
	w.settle()
	assert.Equal(t, map[string]string{"app": "a", "other": "b"}, w.layout(), "its object has moved")
}

func TestAWorkOfNoOwnerTakesAnObject(t *testing.T) {
	w := newWorld(t, true)
	w.deleted = func(object string) { t.Errorf("%s is deleted", object) }
	w.items["a"] = item{bundle: "app"}
	w.settle()
	w.works["mine"] = &workv1.ManifestWork{
		ObjectMeta: metav1.ObjectMeta{Name: "mine", Generation: 1}, Spec: w.works["app"].Spec,
	}
	clear(w.items)
	assert.Contains(t, w.hub(always).Waits["app"].Reason, "moves to the work mine")
	w.agent("app")
	w.settle()
	assert.Equal(t, map[string]string{"mine": "a"}, w.layout())
}

func TestAKindThatIsRefusedWithANamespace(t *testing.T) {
	w := newWorld(t, true)
	w.items = map[string]item{"a": {"app", 0, true}, "b": {"app", 0, false}}
	w.settle()
	refuse := func(namespace string) {
		status := &w.works["app"].Status
		status.Conditions[0].Status = metav1.ConditionFalse
		status.ResourceStatus.Manifests[0].ResourceMeta.Namespace = namespace
		status.ResourceStatus.Manifests[0].Conditions = status.Conditions
	}
	refuse("n")
	assert.Empty(t, w.hub(always).Then, "it is refused for another reason")

	refuse("")
	assert.Len(t, w.hub(always).Then, 1)
	w.items["c"] = item{bundle: "app"}
	w.hub(always)
	spec := w.works["app"].Spec
	assert.Len(t, spec.Workload.Manifests, 3)
	for _, manifest := range spec.Workload.Manifests {
		assert.NotContains(t, string(manifest.Raw), "namespace")
	}
	assert.Contains(t, spec.DeleteOption.SelectivelyOrphan.OrphaningRules,
		workv1.OrphaningRule{Group: "a.test", Resource: "mice", Name: "a"})
	assert.Contains(t, w.works["app"].Annotations[v1alpha1.AnnotationWritten], "Mouse.a.test")
}
