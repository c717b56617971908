package plan

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"
	"pgregory.net/rapid"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	workobject "github.com/spokelet/spokelet/pkg/work/object"
)

// Under any order of commits, failed writes, restarts and a lagging agent, only
// what a commit removed is deleted, and in the end the cluster has the repository.
func TestRandomHistories(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		require.NoError(t, seed.Value.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Bool().Draw(t, "stock"))
		objects, bundles := rapid.SampledFrom(
			[]string{"a", "b", "c", "d", "e"},
		), rapid.SampledFrom([]string{"one", "two", "three"})
		// doomed may be deleted, and spared may outlive the repository.
		doomed, spared := sets.New[string](), sets.New[string]()
		w.deleted = func(object string) { require.True(t, doomed.Has(object), "%s is deleted", object) }
		flip := func(set sets.Set[string], name string) {
			if was := set.Has(name); !was {
				set.Insert(name)
			} else {
				set.Delete(name)
			}
		}
		hub := func(t *rapid.T) { w.hub(func() bool { return rapid.IntRange(0, 4).Draw(t, "write") < 4 }) }
		agent := func(t *rapid.T) {
			for _, name := range slices.Sorted(maps.Keys(w.works)) {
				if rapid.Bool().Draw(t, "applies "+name) {
					w.agent(name)
				}
			}
		}
		put := func(t *rapid.T) {
			for range rapid.IntRange(1, 3).Draw(t, "objects") {
				name := objects.Draw(t, "object")
				w.items[name] = item{
					bundles.Draw(t, "bundle"), rapid.SampledFrom([]int{0, 200, 400, 850}).Draw(t, "size"),
					rapid.IntRange(0, 3).Draw(t, "keep") == 3,
				}
				if w.items[name].keep {
					spared.Insert(name)
				}
			}
			hub(t)
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": put, "put again": put, "hub": hub, "agent": agent, "agent again": agent,
			"remove": func(t *rapid.T) {
				name := objects.Draw(t, "object")
				for _, work := range w.works {
					// The hub can spare only what it was told to.
					if w.declared(work).Has(name) &&
						(!w.items[name].keep || !workobject.Orphans(work.Spec.DeleteOption, ruleFor(name))) {
						doomed.Insert(name)
					}
				}
				delete(w.items, name)
			},
			"trouble": func(t *rapid.T) {
				switch rapid.IntRange(0, 3).Draw(t, "kind") {
				case 0:
					flip(w.broken, bundles.Draw(t, "bundle"))
				case 1:
					flip(w.gated, bundles.Draw(t, "bundle"))
				case 2:
					w.forgetful = !w.forgetful
				default:
					w.offline = !w.offline
				}
			},
			"settle": func(*rapid.T) {
				w.broken, w.gated, w.forgetful, w.offline = sets.New[string](), sets.New[string](), false, false
				w.settle()
				doomed.Clear()
			},
		})

		w.broken, w.gated, w.forgetful, w.offline = nil, nil, false, false
		w.settle()
		present := sets.KeySet(w.owners)
		require.Empty(t, sets.KeySet(w.items).Difference(present), "missing from the cluster")
		require.Empty(t, present.Difference(sets.KeySet(w.items)).Difference(spared), "left on the cluster")
		declared := 0
		for name, work := range w.works {
			for object := range w.declared(work) {
				declared++
				require.Equal(t, w.items[object].bundle, bundleOf(name))
				require.Equal(t, w.items[object].keep, workobject.Orphans(work.Spec.DeleteOption, ruleFor(object)))
			}
		}
		require.Len(t, w.items, declared)
		w.forgetful = true
		require.Equal(t, Plan{Waits: map[string]Wait{}}, w.hub(always), "a restarted hub has something to do")
	})
}

func TestSplitIsStable(t *testing.T) {
	w := newWorld(t, false)
	w.items = map[string]item{"b": {"app", 400, false}, "c": {"app", 400, false}, "d": {"app", 400, false}}
	w.settle()
	assert.Equal(t, map[string]string{"app": "bc", "app.2": "d"}, w.layout())

	w.items["a"] = item{"app", 400, false}
	w.settle()
	assert.Equal(t, map[string]string{"app": "bc", "app.2": "ad"}, w.layout())
	assert.EqualValues(t, 1, w.works["app"].Generation)

	w.items["b"] = item{"app", 800, false}
	w.hub(always)
	assert.Equal(t, map[string]string{"app": "bc", "app.2": "ad", "app.3": "b"}, w.layout())
	assert.Equal(t, workv1.UpdateStrategyTypeCreateOnly, w.works["app"].Spec.ManifestConfigs[0].UpdateStrategy.Type)
	w.settle()
	assert.Equal(t, map[string]string{"app": "c", "app.2": "ad", "app.3": "b"}, w.layout())

	w.items["b"] = item{"app", 1000, false}
	p := w.hub(always)
	assert.Contains(t, p.Waits["app"].Reason, "Mouse n/b takes")
	assert.Empty(t, slices.Concat(p.First, p.Then))
}

func TestKeepResourcesSetWithTheDeletion(t *testing.T) {
	for _, stock := range []bool{false, true} {
		w := newWorld(t, stock)
		w.items["a"] = item{bundle: "app"}
		w.settle()
		w.items, w.keeps = nil, true
		w.hub(always)
		w.hub(always)
		assert.Nil(t, w.works["app"].DeletionTimestamp, "the agent has not applied the rule")
		w.settle()
		assert.Empty(t, w.works)
		assert.Contains(t, w.owners, "a")
	}
}

func TestKeptJustAfterAMove(t *testing.T) {
	w := newWorld(t, true)
	w.deleted = func(object string) { t.Errorf("%s is deleted", object) }
	w.items = map[string]item{"a": {bundle: "old"}, "b": {bundle: "old"}}
	w.settle()
	w.items["a"] = item{bundle: "new"}
	w.hub(always)
	w.agent("new")
	w.hub(always)
	w.items["a"] = item{bundle: "new", keep: true}
	assert.Contains(t, w.hub(always).Waits["new"].Reason, "has not left the work old")
	w.settle()
	assert.True(t, workobject.Orphans(w.works["new"].Spec.DeleteOption, ruleFor("a")))
}

func TestOthersWorksAreLeftAlone(t *testing.T) {
	w := newWorld(t, false)
	w.items["a"] = item{bundle: "app"}
	w.settle()
	w.works["app"].Labels[v1alpha1.LabelLeftBehind] = "true"
	w.items = map[string]item{}
	assert.Equal(t, Plan{Waits: map[string]Wait{}}, w.hub(always), "a work left behind, and not wanted")

	w.items["a"] = item{bundle: "app"}
	assert.True(t, w.hub(always).Grave)
	assert.NotContains(t, w.works["app"].Labels, v1alpha1.LabelLeftBehind)

	w.items["b"] = item{bundle: "app"}
	for want, labels := range map[string]map[string]string{"someone else wrote": nil, "belongs to delivery app": Owner{Name: "app"}.Labels()} {
		w.works["app"].Labels = labels
		p := w.hub(always)
		assert.Empty(t, slices.Concat(p.First, p.Then))
		assert.Contains(t, p.Waits["app"].Reason, want)
	}
}

func TestRuleTakesTheAgentsPlural(t *testing.T) {
	w := newWorld(t, true)
	w.items = map[string]item{"a": {"app", 0, true}, "b": {"app", 0, false}}
	w.settle()
	w.works["app"].Status.ResourceStatus.Manifests = []workv1.ManifestCondition{
		{
			ResourceMeta: workv1.ManifestResourceMeta{
				Group: "a.test", Kind: "Mouse", Resource: "meese", Namespace: "n", Name: "a",
			},
		},
	}
	delete(w.items, "a")
	w.hub(always)
	assert.Equal(t, "ab", w.layout()["app"], "held until the right rule is applied")
	assert.True(
		t,
		workobject.Orphans(w.works["app"].Spec.DeleteOption,
			workv1.ResourceIdentifier{Group: "a.test", Resource: "meese", Namespace: "n", Name: "a"}),
	)
}

// The edit may be the orphaning of a departing cluster's work, which a lagging watch of clusters hides.
func TestUndoingAnEditIsGrave(t *testing.T) {
	w := newWorld(t, true)
	w.items["a"] = item{bundle: "app"}
	w.settle()
	w.works["app"].Spec.DeleteOption = &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan}
	w.works["app"].Generation++
	assert.True(t, w.hub(always).Grave)
}

func TestCustomKindThatIsClusterScoped(t *testing.T) {
	// The work "old" has a under another default namespace, and the agent has found it in foundIn.
	start := func(foundIn string) *world {
		w := newWorld(t, false)
		w.items = map[string]item{"a": {"old", 0, false}, "b": {"old", 0, true}}
		w.settle()
		manifest := &w.works["old"].Spec.Workload.Manifests[0]
		manifest.Raw = []byte(strings.Replace(string(manifest.Raw), `"namespace":"n"`, `"namespace":"other"`, 1))
		w.works["old"].Status.ResourceStatus.Manifests[0].ResourceMeta.Namespace = foundIn
		return w
	}

	w := start("")
	w.deleted = func(object string) { t.Errorf("%s is deleted", object) }
	w.items["a"] = item{bundle: "new"}
	w.hub(always)
	assert.Equal(t, map[string]string{"old": "ab", "new": "a"}, w.layout(), "held until the new work is applied")
	w.settle()
	assert.Equal(t, map[string]string{"old": "b", "new": "a"}, w.layout())

	w = start("")
	w.items["a"] = item{"old", 850, false}
	w.hub(always)
	assert.Equal(t, map[string]string{"old": "ab", "old.2": "a"}, w.layout(), "likewise between parts")

	w = start("other")
	w.items["a"] = item{bundle: "new"}
	w.hub(always)
	assert.Equal(t, map[string]string{"old": "b", "new": "a"}, w.layout(), "a namespaced one is another object")
}
