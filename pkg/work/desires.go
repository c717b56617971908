package work

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/fields"
)

// revision is all of a work that decides what is done about it.
type revision struct {
	uid        types.UID
	generation int64
	deleting   bool
	driftMode  string
}

func revisionOf(work *workv1.ManifestWork) revision {
	return revision{work.UID, work.Generation, work.DeletionTimestamp != nil, work.Annotations[v1alpha1.AnnotationDrift]}
}

// vanished reports a work that is gone, or was forced past its finalizer.
func vanished(work *workv1.ManifestWork) bool {
	return work == nil || work.DeletionTimestamp != nil && !slices.Contains(work.Finalizers, workv1.ManifestWorkFinalizer)
}

// desire is one revision of a work.
type desire struct {
	revision
	key, name string
	// seen is when the agent learned of this revision.
	seen time.Time
	// claims are in the order of the manifests.
	claims []claim
	// saved is the work, where it comes from a saved copy and not from the hub.
	saved *workv1.ManifestWork
	// tried says that every manifest has been applied or has failed.
	tried atomic.Bool
	// heldUp says that the work cannot go on until its finalizer or inventory is stored.
	heldUp atomic.Bool
}

// claim is one manifest's naming of an object. The flags are for other works to read.
type claim struct {
	of *desire
	schema.GroupVersionKind
	namespace, name string
	// driftMode, disposable and recreate are from the manifest's annotations.
	driftMode            string
	disposable, recreate bool

	readOnly atomic.Bool
	// finished says that the manifest, or its work, is complete and writes no more.
	finished atomic.Bool
	// enforced is the work's entry in managedFields while the object has all
	// of the manifest's fields. It is nil unless the work keeps them so.
	enforced atomic.Pointer[fields.Owner]
	// interrupted says that the last try failed through no fault of the manifest.
	interrupted atomic.Bool
	// awaited is since when another work has waited to hand the object over.
	awaited atomic.Pointer[time.Time]
	// If wantsBody, last is the latest state seen of the object, even once it is deleted.
	wantsBody atomic.Bool
	last      atomic.Pointer[observed]
}

func newDesire(key string, work *workv1.ManifestWork) *desire {
	d := &desire{revision: revisionOf(work), key: key, name: work.Name, seen: time.Now(), claims: make([]claim, len(work.Spec.Workload.Manifests))}
	for i, manifest := range work.Spec.Workload.Manifests {
		var head struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			Metadata   struct {
				Namespace   string            `json:"namespace"`
				Name        string            `json:"name"`
				Annotations map[string]string `json:"annotations"`
			} `json:"metadata"`
		}
		// What does not parse stays empty, and is reported as missing.
		_ = kube.Unmarshal(manifest.Raw, &head)
		c, annotations := &d.claims[i], head.Metadata.Annotations
		c.of, c.GroupVersionKind = d, schema.FromAPIVersionAndKind(head.APIVersion, head.Kind)
		c.namespace, c.name, c.driftMode = head.Metadata.Namespace, head.Metadata.Name, annotations[v1alpha1.AnnotationDrift]
		c.disposable, c.recreate = annotations[v1alpha1.AnnotationDeleteAdopted] == "true", annotations[v1alpha1.AnnotationRecreate] == "true"
	}
	return d
}

// claimKey leaves out the namespace, which counts only for some kinds.
type claimKey struct{ group, kind, name string }

func (c *claim) key() claimKey { return claimKey{c.Group, c.Kind, c.name} }

// desires indexes what the hub declares, by work and by object.
type desires struct {
	// staged is touched only by the hub's watch.
	staged map[string]*desire

	mu     sync.RWMutex
	byKey  map[string]*desire
	claims map[claimKey][]*claim
	listed bool
}

func newDesires() *desires {
	return &desires{staged: map[string]*desire{}, byKey: map[string]*desire{}, claims: map[claimKey][]*claim{}}
}

// get returns a work's desire, if it has one, and whether the hub has been heard.
func (ds *desires) get(key string) (d *desire, listed bool) {
	ds.mu.RLock()
	defer ds.mu.RUnlock()
	return ds.byKey[key], ds.listed
}

// stage notes a work's new state, or nil, for the next commit.
func (ds *desires) stage(key string, work *workv1.ManifestWork) {
	switch d, _ := ds.get(key); {
	case vanished(work):
		ds.staged[key] = nil
	case d == nil || d.saved != nil || d.revision != revisionOf(work):
		ds.staged[key] = newDesire(key, work)
	default:
		ds.staged[key] = d
	}
}

// commit puts what was staged into effect, and returns its keys.
func (ds *desires) commit() []string {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for key, d := range ds.staged {
		ds.set(key, d)
	}
	keys := slices.Collect(maps.Keys(ds.staged))
	ds.staged = map[string]*desire{}
	return keys
}

// offer adds a saved copy, unless the hub has spoken.
func (ds *desires) offer(key string, work *workv1.ManifestWork) {
	d := newDesire(key, work)
	d.saved = work
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if !ds.listed && ds.byKey[key] == nil {
		ds.set(key, d)
	}
}

// setListed notes that the hub has spoken, which ends the use of saved
// copies, and of any work that it did not list.
func (ds *desires) setListed(listed func(work string) bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.listed = true
	for key, d := range ds.byKey {
		if d.saved != nil || !listed(d.name) {
			ds.set(key, nil)
		}
	}
}

// set needs ds.mu.
func (ds *desires) set(key string, d *desire) {
	old := ds.byKey[key]
	if old == d {
		return
	}
	if old != nil {
		for i := range old.claims {
			k := old.claims[i].key()
			if ds.claims[k] = slices.DeleteFunc(ds.claims[k], func(c *claim) bool { return c.of == old }); len(ds.claims[k]) == 0 {
				delete(ds.claims, k)
			}
		}
		delete(ds.byKey, key)
	}
	if d == nil {
		return
	}
	ds.byKey[key] = d
	for i := range d.claims {
		if c := &d.claims[i]; !d.deleting {
			ds.claims[c.key()] = append(ds.claims[c.key()], c)
		}
	}
}

// claimsOn returns the manifests, of works not being deleted, that name an object.
func (ds *desires) claimsOn(api kube.API, id objectID) []*claim {
	ds.mu.RLock()
	defer ds.mu.RUnlock()
	var found []*claim
	for _, c := range ds.claims[claimKey{api.Group, api.Kind, id.name}] {
		if !api.Namespaced || c.namespace == id.namespace {
			found = append(found, c)
		}
	}
	return found
}

// keepBody hands a whole object to the manifests whose rules read it.
func (ds *desires) keepBody(api kube.API, obj *observed) {
	for _, c := range ds.claimsOn(api, objectID{namespace: obj.Namespace, name: obj.Name}) {
		if last := c.last.Load(); c.wantsBody.Load() && c.Version == api.Version && (last == nil || !kube.Newer(last.ResourceVersion, obj.ResourceVersion)) {
			c.last.CompareAndSwap(last, obj)
		}
	}
}
