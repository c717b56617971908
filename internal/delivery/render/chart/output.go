package chart

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/delivery/manifest"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const hookAnnotation = "helm.sh/hook"

var (
	installEvents = sets.New("pre-install", "post-install")
	upgradeEvents = sets.New("pre-upgrade", "post-upgrade")
	knownEvents   = installEvents.Union(upgradeEvents).
			Insert("pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success")
)

// output gathers a chart's objects.
type output struct {
	reader manifest.Reader
	items  []item
	notes  []string
}

type item struct {
	*unstructured.Unstructured
	file, place string
	// yields says that Helm puts up with another object of the same name.
	yields bool
}

func (i item) identity() string {
	return fmt.Sprint(i.GroupVersionKind().GroupKind(), " ", i.GetNamespace(), "/", i.GetName())
}

func (o *output) add(from template, text string, inCRDs bool) error {
	o.reader.LastKeyWins = from.packaged
	read, err := o.reader.Decode(from.name, strings.NewReader(text))
	o.notes = append(o.notes, read.Skipped...)
	for i, obj := range read.Objects {
		events, isHook := hookEvents(obj)
		if isHook && (!knownEvents.IsSuperset(events) || installEvents.Intersection(events).Len() == 0) {
			o.notes = append(
				o.notes,
				fmt.Sprintf("%s: a %s is left out, because it is a %s hook", from.name, obj.GetKind(),
					strings.Join(sets.List(events), ", ")),
			)
			continue
		}
		if isHook && runs(obj) {
			// The agent would create the Job again each time that it expired.
			unstructured.RemoveNestedField(obj.Object, "spec", "ttlSecondsAfterFinished")
			if upgradeEvents.Intersection(events).Len() > 0 {
				_ = unstructured.SetNestedField(obj.Object, "true", "metadata", "annotations", v1alpha1.AnnotationRecreate)
			}
		}
		o.items = append(o.items, item{obj, from.name, read.Places[i], inCRDs || isHook})
	}
	return err
}

func (o *output) result() manifest.Result {
	taken := sets.New[string]()
	for _, it := range o.items {
		if !it.yields {
			taken.Insert(it.identity())
		}
	}
	result := manifest.Result{Skipped: slices.Clone(o.notes)}
	for _, it := range o.items {
		if it.yields && taken.Has(it.identity()) {
			result.Skipped = append(result.Skipped,
				fmt.Sprintf("%s: a %s is left out, because the chart has another of its name", it.file, it.GetKind()))
			continue
		}
		taken.Insert(it.identity())
		result.Objects, result.Places = append(result.Objects, it.Unstructured), append(result.Places, it.place)
	}
	return result
}

func runs(obj *unstructured.Unstructured) bool {
	kind := obj.GroupVersionKind().GroupKind().String()
	return kind == "Job.batch" || kind == "Pod"
}

func hookEvents(obj *unstructured.Unstructured) (events sets.Set[string], isHook bool) {
	list, isHook, _ := unstructured.NestedString(obj.Object, "metadata", "annotations", hookAnnotation)
	events = sets.New[string]()
	for event := range strings.SplitSeq(list, ",") {
		events.Insert(strings.ToLower(strings.TrimSpace(event)))
	}
	return events, isHook
}
