package stock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/live"
	"github.com/spokelet/spokelet/pkg/work/object"
)

// unlistedObjects returns the objects that have an ownerReference to an
// inventory which does not list them. A stock agent leaves such objects, because
// it lists nothing more while one manifest is of an unknown kind. Only a search
// of the whole cluster finds them, so one search serves all inventories.
func (t *Takeover) unlistedObjects(
	ctx context.Context, view *live.View, store *inventory.Store, stored *workv1.AppliedManifestWork,
) ([]inventory.Entry, error) {
	if !mayOwnObjects(stored) {
		return nil, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if found, searched := t.unlisted[stored.UID]; searched {
		return found, nil
	}
	s := &ownerSearch{
		owners: map[types.UID]*workv1.AppliedManifestWork{stored.UID: stored},
		found:  map[types.UID][]inventory.Entry{stored.UID: nil}, done: map[kube.API]bool{},
	}
	for _, other := range store.List() {
		if mayOwnObjects(other) && OwnOrLeftFor(other, store.AgentID, store.HubHash) {
			s.owners[other.UID], s.found[other.UID] = other, nil
		}
	}
	var limit live.Search
	failure := s.listRemainingKinds(ctx, view.Cluster)
	for limit.Result(ctx, view, failure) != nil {
		if !retry.Sleep(ctx, time.Second) {
			return nil, fmt.Errorf("look for objects with a stock agent's ownerReference: %w", errors.Join(failure, ctx.Err()))
		}
		failure = s.listRemainingKinds(ctx, view.Cluster)
	}
	if failure != nil || len(s.forbidden) > 0 {
		store.Log.Warn("some kinds cannot be searched, so an object of theirs that no work or AppliedManifestWork "+
			"names may keep a stock agent's ownerReference", zap.Strings("forbidden", s.forbidden), zap.Error(failure))
	}
	t.unlisted = s.found
	return s.found[stored.UID], nil
}

type ownerSearch struct {
	owners    map[types.UID]*workv1.AppliedManifestWork
	found     map[types.UID][]inventory.Entry
	done      map[kube.API]bool
	forbidden []string
}

// listRemainingKinds lists the kinds that have not answered yet, one at a time to keep the agent small.
func (s *ownerSearch) listRemainingKinds(ctx context.Context, cluster *live.Cluster) error {
	apis, failure := cluster.Discovery.All(ctx, 0)
	for _, api := range apis {
		if !api.Stored || s.done[api] || api.Kind == "Event" && (api.Group == "" || api.Group == "events.k8s.io") {
			continue
		}
		kind := kube.Typed[*dependent](api)
		kind.MetadataOnly = true
		all, err := kind.On(cluster.Client).List(ctx, kube.Selector{})
		if s.done[api] = err == nil || live.Unsearchable(err); !s.done[api] {
			failure = errors.Join(failure, fmt.Errorf("list %s: %w", api.Resource, err))
		} else if apierrors.IsForbidden(err) {
			s.forbidden = append(s.forbidden, api.Resource)
		}
		for _, obj := range all {
			id := object.IDOf(api, obj.GetNamespace(), obj.GetName())
			for _, ref := range obj.Metadata.Owners {
				if owner := s.owners[ref.UID]; owner != nil && !lists(owner, id) {
					s.found[ref.UID] = append(s.found[ref.UID], inventory.Entry{ID: id, Version: api.Version})
				}
			}
		}
	}
	return failure
}

// dependent decodes no more of an object than its name and its owners.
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
