package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	workobject "github.com/spokelet/spokelet/pkg/work/object"
)

func init() { maxBytes = 1000 }

// item is one object of a model repository.
type item struct {
	bundle string
	size   int
	keep   bool
}

// world is a model of a repository, a hub's works, and a cluster with either agent.
type world struct {
	t     require.TestingT
	stock bool
	// items is the repository, by object.
	items          map[string]item
	broken, gated  sets.Set[string] // bundles
	keeps, offline bool
	// forgetful has no content at hand, as after a restart.
	forgetful bool
	// files are those of every bundle.
	files map[string]bool

	works     map[string]*workv1.ManifestWork
	inventory map[string]sets.Set[string]
	// owners has each object on the cluster, with the works that would delete it.
	owners  map[string]sets.Set[string]
	deleted func(object string)
}

func newWorld(t require.TestingT, stock bool) *world {
	return &world{
		t: t, stock: stock, items: map[string]item{}, broken: sets.New[string](), gated: sets.New[string](),
		deleted: func(string) {}, works: map[string]*workv1.ManifestWork{}, inventory: map[string]sets.Set[string]{},
		owners: map[string]sets.Set[string]{},
	}
}

// The kind's plural follows no rule.
func ruleFor(name string) workv1.ResourceIdentifier {
	return workv1.ResourceIdentifier{Group: "a.test", Resource: "mice", Namespace: "n", Name: name}
}

// The second owner has the bundle "three", and the first all others. They follow one repository.
var owners = []Owner{{"open-cluster-management", "repo"}, {"open-cluster-management", "sibling"}}

func (w *world) situation(owner, other Owner) Situation {
	s := w.alone(owner)
	s.Around = func() Surroundings {
		theirs := w.alone(other)
		n := Neighbour{Owner: other, Wants: theirs.Wants, Content: theirs.Content}
		if slices.ContainsFunc(n.Wants, func(want Want) bool { return want.Err != "" }) {
			n.Until = "renders"
		}
		return Surroundings{Neighbours: []Neighbour{n}, Works: theirs.Works}
	}
	return s
}

func (w *world) alone(owner Owner) Situation {
	s := Situation{Owner: owner, Cluster: "c", Keeps: w.keeps, Offline: w.offline}
	byBundle, contents := map[string]*bundle.Content{}, map[string]*bundle.Content{}
	for _, name := range slices.Sorted(maps.Keys(w.items)) {
		it := w.items[name]
		if byBundle[it.bundle] == nil {
			byBundle[it.bundle] = &bundle.Content{Files: w.files}
		}
		manifest := fmt.Sprintf(`{"apiVersion":"a.test/v1","kind":"Mouse","metadata":{"name":%q,"namespace":"n"},"pad":%q}`,
			name, strings.Repeat("x", it.size))
		byBundle[it.bundle].Objects = append(byBundle[it.bundle].Objects, bundle.Object{
			Group: "a.test", Kind: "Mouse", Namespace: "n", Name: name, Resource: "mice", Keep: it.keep,
			Manifest: []byte(manifest),
		})
	}
	for _, name := range sets.List(sets.KeySet(byBundle).Union(w.broken)) {
		if (name == "three") != (owner == owners[1]) {
			continue
		}
		want := Want{Bundle: &bundle.Bundle{Name: name}, Err: "broken"}
		if !w.broken.Has(name) {
			want.Err, want.Input = "", name
			for _, obj := range byBundle[name].Objects {
				want.Input += fmt.Sprint(" ", obj.Name, w.items[obj.Name])
			}
			want.Input += fmt.Sprint(w.files)
			contents[want.Input] = byBundle[name]
		}
		s.Wants = append(s.Wants, want)
	}
	for _, name := range slices.Sorted(maps.Keys(w.works)) {
		data, err := json.Marshal(w.works[name])
		require.NoError(w.t, err)
		var view *worksummary.Work
		require.NoError(w.t, kube.Unmarshal(data, &view))
		s.Works = append(s.Works, view)
	}
	s.MatchedGroups = func(string) []string { return nil }
	s.Read = func(view *worksummary.Work) (*workv1.ManifestWork, error) { return w.works[view.Name].DeepCopy(), nil }
	s.Content = func(input string) *bundle.Content {
		if w.forgetful {
			return nil
		}
		return contents[input]
	}
	s.Gate = func(want Want, _ Holding) *Wait {
		if w.gated.Has(want.Name) {
			return &Wait{v1alpha1.StateWaiting, "gated"}
		}
		return nil
	}
	return s
}

// hub makes each owner's plan, carries out the writes that succeed, and returns the plans as one.
func (w *world) hub(succeeds func() bool) Plan {
	first, second := w.visit(owners[0], owners[1], succeeds), w.visit(owners[1], owners[0], succeeds)
	maps.Copy(first.Waits, second.Waits)
	return Plan{
		First: append(first.First, second.First...), Then: append(first.Then, second.Then...), Waits: first.Waits,
		Grave: first.Grave || second.Grave,
	}
}

func (w *world) visit(owner, other Owner, succeeds func() bool) Plan {
	p, err := Make(w.situation(owner, other))
	require.NoError(w.t, err)
	for _, write := range slices.Concat(p.First, p.Then) {
		work, old := write.Work.DeepCopy(), w.works[write.Work.Name]
		switch {
		case !succeeds():
		case write.Delete && len(old.Finalizers) == 0:
			delete(w.works, work.Name)
		case write.Delete:
			require.False(w.t, w.offline, "an offline cluster loses %s", work.Name)
			old.DeletionTimestamp, old.Generation = &metav1.Time{Time: metav1.Now().Time}, old.Generation+1
		default:
			if work.Generation = 1; old != nil {
				same, err := sameJSON(old.Spec, work.Spec)
				require.NoError(w.t, err)
				if work.Generation, work.Status = old.Generation, old.Status; !same {
					work.Generation++
				}
			}
			require.Equal(w.t, work.Generation, write.Written.Generation)
			size := 0
			for _, manifest := range work.Spec.Workload.Manifests {
				size += len(manifest.Raw)
			}
			require.LessOrEqual(w.t, size, maxBytes)
			require.Len(w.t, work.Spec.Workload.Manifests, len(w.declared(work)), "no object is twice in a work")
			require.NotZero(w.t, size)
			w.works[work.Name] = work
		}
	}
	return p
}

func (w *world) declared(work *workv1.ManifestWork) sets.Set[string] {
	names := sets.New[string]()
	for _, manifest := range work.Spec.Workload.Manifests {
		obj, err := Describe(manifest.Raw)
		require.NoError(w.t, err)
		names.Insert(obj.Name)
	}
	return names
}

// agent takes one work as it is now. The stock agent reads orphaning rules when it applies, and ours when it lets go.
func (w *world) agent(name string) {
	work := w.works[name]
	orphans := func(object string) bool { return workobject.Orphans(work.Spec.DeleteOption, ruleFor(object)) }
	declared := sets.New[string]()
	if work.DeletionTimestamp == nil {
		declared = w.declared(work)
	}
	for object := range declared {
		if w.owners[object] == nil {
			w.owners[object] = sets.New[string]()
		}
		if w.owners[object].Insert(name); w.stock && orphans(object) {
			w.owners[object].Delete(name)
		}
	}
	for _, object := range sets.List(w.inventory[name].Difference(declared)) {
		if owners := w.owners[object]; owners.Has(name) && len(owners.Delete(name)) == 0 && (w.stock || !orphans(object)) {
			delete(w.owners, object)
			w.deleted(object)
		}
	}
	w.inventory[name], work.Finalizers = declared, []string{workv1.ManifestWorkFinalizer}
	work.Status.Conditions = []metav1.Condition{
		{Type: workv1.WorkApplied, Status: metav1.ConditionTrue, ObservedGeneration: work.Generation},
	}
	work.Status.ResourceStatus.Manifests = nil
	for _, object := range sets.List(declared) {
		work.Status.ResourceStatus.Manifests = append(work.Status.ResourceStatus.Manifests, workv1.ManifestCondition{
			ResourceMeta: workv1.ManifestResourceMeta{
				Group: "a.test", Kind: "Mouse", Resource: "mice", Namespace: "n", Name: object,
			},
		})
	}
	if work.DeletionTimestamp != nil {
		delete(w.works, name)
	}
}

func always() bool { return true }

// settle runs the hub and the agent in turn until neither has anything to do.
func (w *world) settle() {
	for round := 0; ; round++ {
		require.Less(w.t, round, 10, "the plans never end")
		for _, name := range slices.Sorted(maps.Keys(w.works)) {
			w.agent(name)
		}
		if p := w.hub(always); len(p.First)+len(p.Then) == 0 {
			return
		}
	}
}

// layout lists each work's objects.
func (w *world) layout() map[string]string {
	layout := map[string]string{}
	for name, work := range w.works {
		layout[name] = strings.Join(sets.List(w.declared(work)), "")
	}
	return layout
}
