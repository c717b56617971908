package work

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// linger keeps an unused watch for the next work, which often wants the same.
const linger = time.Minute

// watchKey names a watch: of a resource's delivered objects or, with a name,
// of one object that is only read and so carries no label.
type watchKey struct {
	api             kube.API
	namespace, name string
}

type watch struct {
	*kube.Cache[*observed]
	api  kube.API
	stop func()

	// The tracker's lock guards these.
	users    map[string]bool
	released time.Time
}

// tracker runs the watches that works need, shared among them.
type tracker struct {
	client  *kube.Client
	seen    func(kube.API, *observed) // gets each whole object, before the cache does
	changed func(kube.API, kube.Change[*observed])
	// refused is told of each user of a watch that the server has stopped serving or allowing.
	refused func(user string)

	mu      sync.Mutex
	watches map[watchKey]*watch
}

func newTracker(client *kube.Client, seen func(kube.API, *observed), changed func(kube.API, kube.Change[*observed]), refused func(string)) *tracker {
	return &tracker{client: client, seen: seen, changed: changed, refused: refused, watches: map[watchKey]*watch{}}
}

// acquire returns a watch that runs until ctx ends, or some time after its last release.
func (t *tracker) acquire(ctx context.Context, key watchKey, user string) *watch {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.watches[key]
	if w == nil {
		w = &watch{api: key.api, users: map[string]bool{}}
		w.Cache = t.newCache(key, w)
		w.stop = reconcile.Start(ctx, w.Run)
		t.watches[key] = w
	}
	w.users[user] = true
	return w
}

func (t *tracker) release(w *watch, user string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(w.users, user)
	w.released = time.Now()
}

func (t *tracker) newCache(key watchKey, w *watch) *kube.Cache[*observed] {
	wasRefused := false
	selector := kube.Selector{Labels: v1alpha1.LabelDelivered + "=true"}
	if key.name != "" {
		selector = kube.Named(key.name)
	}
	return kube.NewCache(objects(t.client, key.api, key.namespace), kube.CacheOptions[*observed]{
		Selector: selector,
		Trim: func(obj *observed) *observed {
			if obj.body != nil && !onlyData(key.api) {
				t.seen(key.api, obj)
			}
			return obj.summary(key.api)
		},
		OnChange: func(change kube.Change[*observed]) { t.changed(key.api, change) },
		OnSync: func(err error) {
			refused := apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
			if refused && !wasRefused {
				t.mu.Lock()
				defer t.mu.Unlock()
				for user := range w.users {
					t.refused(user)
				}
			}
			wasRefused = refused
		},
	})
}

// run stops unused watches, and all of them once ctx ends.
func (t *tracker) run(ctx context.Context) {
	for live := true; live; {
		live = retry.Sleep(ctx, linger)
		var unused []*watch
		t.mu.Lock()
		for key, w := range t.watches {
			if !live || len(w.users) == 0 && time.Since(w.released) >= linger {
				unused = append(unused, w)
				delete(t.watches, key)
			}
		}
		t.mu.Unlock()
		for _, w := range unused {
			w.stop()
		}
	}
}
