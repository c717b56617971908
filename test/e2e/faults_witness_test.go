package e2e

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

var stormSelector = kube.Selector{Fields: "metadata.name!=kube-root-ca.crt"}

// stormWitness watches a cluster's objects, and notes each that goes, or
// changes its UID, though it is wanted.
type stormWitness struct {
	objects kube.Resource[*corev1.ConfigMap]
	cache   *kube.Cache[*corev1.ConfigMap]
	stop    func()

	mu     sync.Mutex
	seen   map[string]types.UID
	wanted stormObjects
	// excused counts the deletions that may still be on their way: one for each
	// time that an object ceased to be wanted since the last check.
	excused map[string]int
	// spared are the objects that a restored hub does not know of. Only a prune may delete them.
	spared   stormObjects
	mistakes []string
}

func newStormWitness(t *testing.T, p *plane) *stormWitness {
	_, err := kube.Namespaces.On(p.client).
		Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: stormName}})
	require.NoError(t, err)
	w := &stormWitness{
		objects: kube.ConfigMaps.On(p.client).In(stormName), excused: map[string]int{}, spared: stormObjects{},
	}
	w.watch()
	t.Cleanup(func() { w.stop() })
	return w
}

// watch starts from the objects that the cluster has now.
func (w *stormWitness) watch() {
	w.locked(func() { w.seen = map[string]types.UID{} })
	w.cache = kube.NewCache(w.objects, kube.CacheOptions[*corev1.ConfigMap]{Selector: stormSelector, OnChange: w.see})
	w.stop = reconcile.Start(context.Background(), w.cache.Run)
	<-w.cache.Synced()
}

// lookAway holds nobody to account for what a restore does to the cluster's objects.
func (w *stormWitness) lookAway(restore func()) {
	w.stop()
	restore()
	w.watch()
}

func (w *stormWitness) see(change kube.Change[*corev1.ConfigMap]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := change.New.Name
	switch gone := change.Deleted || change.Old != nil && change.Old.UID != change.New.UID; {
	case gone && w.excused[name] > 0:
		w.excused[name]--
	case gone && (w.wanted[name] != nil || w.spared[name] != nil):
		w.mistakes = append(w.mistakes, time.Now().Format("15:04:05.000 ")+name)
	}
	if w.seen[name] = change.New.UID; change.Deleted {
		delete(w.seen, name)
	}
}

// want must be told before the hub is.
func (w *stormWitness) want(objects stormObjects) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.wanted {
		if objects[name] == nil {
			w.excused[name]++
		}
	}
	for name := range objects {
		delete(w.spared, name)
	}
	w.wanted = objects
}

// leaving returns the objects that have ceased to be wanted at some time since the last check.
func (w *stormWitness) leaving() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.excused))
}

func (w *stormWitness) excuse(names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		w.excused[name]++
	}
}

// rewind is want for a hub that was restored. No user has dropped the objects that it
// lacks, so they must stay, except those that were already leaving at the backup.
func (w *stormWitness) rewind(objects stormObjects, leaving []string) {
	w.excuse(leaving)
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.spared, w.wanted)
	for name := range objects {
		delete(w.spared, name)
	}
	w.wanted = objects
}

func (w *stormWitness) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func TestWitnessExcusesOneDeletionForEachWish(t *testing.T) {
	w := &stormWitness{seen: map[string]types.UID{}, excused: map[string]int{}}
	with := func(uid types.UID) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: uid}}
	}
	for _, wanted := range []stormObjects{{"a": {}}, {}, {"a": {}}} {
		w.want(wanted)
	}
	w.see(kube.Change[*corev1.ConfigMap]{Old: with("1"), New: with("1"), Deleted: true})
	assert.Empty(t, w.mistakes)
	w.see(kube.Change[*corev1.ConfigMap]{Old: with("2"), New: with("2"), Deleted: true})
	w.see(kube.Change[*corev1.ConfigMap]{Old: with("3"), New: with("4")})
	assert.Len(t, w.mistakes, 2)
}
