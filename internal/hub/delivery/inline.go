package delivery

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/internal/hub/delivery/repos"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// inline is the source of one generation of a Delivery. The objects stay in the cache alone.
type inline struct {
	cache      *kube.Cache[*v1alpha1.Delivery]
	uid        types.UID
	generation int64
	wants      []plan.Want
	err        error

	mu      sync.Mutex
	content weak.Pointer[bundle.Content]
}

func newInline(delivery *v1alpha1.Delivery, cache *kube.Cache[*v1alpha1.Delivery]) *inline {
	in := &inline{cache: cache, uid: delivery.UID, generation: delivery.Generation}
	hash := sha256.New()
	content, err := contentOf(delivery)
	if in.err = err; err == nil {
		in.err = json.NewEncoder(hash).Encode(content)
	}
	in.wants = []plan.Want{{Bundle: &bundle.Bundle{Name: delivery.Name}, Input: fmt.Sprintf("%x", hash.Sum(nil)[:16])}}
	return in
}

func contentOf(delivery *v1alpha1.Delivery) (*bundle.Content, error) {
	content, seen := &bundle.Content{}, sets.New[string]()
	for i, given := range delivery.Spec.Objects {
		obj, err := plan.Describe(given.Manifest.Raw)
		name := workstate.ObjectName(obj.Kind, obj.Namespace, obj.Name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("objects[%d]: %w", i, err)
		case obj.Name == "":
			return nil, fmt.Errorf("objects[%d] has no metadata.name: give it one", i)
		case seen.Has(obj.Group + " " + name):
			return nil, fmt.Errorf("objects[%d]: %s is listed twice: remove one", i, name)
		}
		seen.Insert(obj.Group + " " + name)
		obj.Resource, obj.Ignore = cmp.Or(given.Resource, obj.Resource), given.Ignore
		if given.Keep != nil {
			obj.Keep = *given.Keep
		}
		content.Objects = append(content.Objects, obj)
	}
	return content, nil
}

func (in *inline) Wants(bundle.Cluster) ([]plan.Want, bool, error) {
	return in.wants, in.err == nil, nil
}

func (in *inline) Content(bundle.Cluster, string) *bundle.Content {
	in.mu.Lock()
	defer in.mu.Unlock()
	content := in.content.Value()
	if delivery := in.cache.Get("", in.wants[0].Name); content == nil && delivery != nil && delivery.UID == in.uid &&
		delivery.Generation == in.generation {
		content, _ = contentOf(delivery) // newInline has read this generation
		in.content = weak.Make(content)
	}
	return content
}

func (*inline) Picks(string) group.Targets { return group.Targets{} }

func (*inline) EmptyFiles(string) []string { return nil }

func (in *inline) Report() repos.Report {
	if in.err != nil {
		return repos.Report{Reason: v1alpha1.ReasonBadContent, Err: in.err}
	}
	return repos.Report{}
}
