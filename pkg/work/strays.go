package work

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// strays are the objects that a stock agent's inventory owns and does not list.
// A stock agent lists an object only after it has written it, and lists nothing
// more while one manifest is of an unknown kind. Only a search of the whole
// cluster finds them, so one search serves all inventories.
type strays struct {
	mu      sync.Mutex
	byOwner map[types.UID][]entry
}

// dependent is as little of an object as shows who owns it.
type dependent struct {
	Metadata struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
		Owners    []struct {
			UID types.UID `json:"uid"`
		} `json:"ownerReferences"`
	} `json:"metadata"`
}

func (d *dependent) GetNamespace() string     { return d.Metadata.Namespace }
func (d *dependent) GetName() string          { return d.Metadata.Name }
func (*dependent) GetResourceVersion() string { return "" }

func mayOwn(inventory *workv1.AppliedManifestWork) bool {
	return !hasRecord(inventory) || inventory.Annotations[v1alpha1.AnnotationFromStock] != ""
}

func (r *run) straysOf(ctx context.Context, stored *workv1.AppliedManifestWork) ([]entry, error) {
	if !mayOwn(stored) {
		return nil, nil
	}
	r.strays.mu.Lock()
	defer r.strays.mu.Unlock()
	if found, searched := r.strays.byOwner[stored.UID]; searched {
		return found, nil
	}
	s := &search{owners: map[types.UID]*workv1.AppliedManifestWork{stored.UID: stored}, found: map[types.UID][]entry{stored.UID: nil}, done: map[kube.API]bool{}}
	for _, other := range r.inventories.List() {
		if mayOwn(other) && belongsTo(other, r.opts.AgentID, r.hubHash) {
			s.owners[other.UID], s.found[other.UID] = other, nil
		}
	}
	// An API that stays down must not hold up every work.
	r.searchFailing = time.Time{}
	failure := s.round(ctx, r.Agent)
	for r.searched(ctx, failure) != nil {
		if !retry.Sleep(ctx, time.Second) {
			return nil, fmt.Errorf("look for objects with a stock agent's ownerReference: %w", errors.Join(failure, ctx.Err()))
		}
		failure = s.round(ctx, r.Agent)
	}
	r.searchFailing = time.Time{}
	if failure != nil || len(s.forbidden) > 0 {
		r.log.Warn("some kinds cannot be searched, so an object of theirs that no work or AppliedManifestWork names may keep a stock agent's ownerReference",
			zap.Strings("forbidden", s.forbidden), zap.Error(failure))
	}
	r.strays.byOwner = s.found
	return s.found[stored.UID], nil
}

type search struct {
	owners    map[types.UID]*workv1.AppliedManifestWork
	found     map[types.UID][]entry
	done      map[kube.API]bool
	forbidden []string
}

// round lists the kinds that have not answered yet, one at a time to keep the agent small.
func (s *search) round(ctx context.Context, a *Agent) error {
	apis, failure := a.discovery.All(ctx, 0)
	for _, api := range apis {
		if !api.Stored || s.done[api] || api.Kind == "Event" && (api.Group == "" || api.Group == "events.k8s.io") {
			continue
		}
		kind := kube.Typed[*dependent](api)
		kind.MetadataOnly = true
		all, err := kind.On(a.local).List(ctx, kube.Selector{})
		if s.done[api] = err == nil || unsearchable(err); !s.done[api] {
			failure = errors.Join(failure, fmt.Errorf("list %s: %w", api.Resource, err))
		} else if apierrors.IsForbidden(err) {
			s.forbidden = append(s.forbidden, api.Resource)
		}
		for _, obj := range all {
			id := objectID{api.Group, api.Resource, obj.GetNamespace(), obj.GetName()}
			for _, ref := range obj.Metadata.Owners {
				if owner := s.owners[ref.UID]; owner != nil && !lists(owner, id) {
					s.found[ref.UID] = append(s.found[ref.UID], entry{objectID: id, version: api.Version})
				}
			}
		}
	}
	return failure
}
