package plan

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
)

// rescope takes the namespace off the objects whose kinds the agent has found to be
// cluster-scoped. The renderer cannot know that of a custom kind, and a stock agent refuses them.
func (p *planner) rescope(want Want, content *bundle.Content) (*bundle.Content, error) {
	var kinds []string
	for _, work := range p.holdings[want.Name] {
		if work.DeletionTimestamp != nil {
			continue
		}
		// New content for a refused work starts afresh, in case a kind was defined anew.
		if !Refused(work) || work.Written.Input == want.Input {
			kinds = append(kinds, work.Written.ClusterScoped...)
		}
		if Refused(work) {
			s, err := p.read(work)
			if err != nil {
				return nil, err
			}
			kinds = append(kinds, s.misplaced()...)
		}
	}
	if len(kinds) == 0 || content == nil {
		return content, nil
	}
	slices.Sort(kinds)
	p.scopes[want.Name] = slices.Compact(kinds)

	own := *content // the content is shared among clusters
	own.Objects = slices.Clone(own.Objects)
	for i := range own.Objects {
		if obj := &own.Objects[i]; obj.Namespace != "" && slices.Contains(p.scopes[want.Name], kindOf(*obj)) {
			manifest, err := withoutNamespace(obj.Manifest)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", nameOf(*obj), err)
			}
			obj.Manifest, obj.Namespace = manifest, ""
		}
	}
	return &own, nil
}

// misplaced lists the kinds of the manifests that have a namespace, which the agent reports without one, and refuses.
func (s *stored) misplaced() (kinds []string) {
	if !refused(s.Status.Conditions, s.Generation) {
		return nil
	}
	for _, status := range s.Status.ResourceStatus.Manifests {
		of := status.ResourceMeta
		if of.Ordinal < 0 || int(of.Ordinal) >= len(s.own) || of.Resource == "" ||
			!meta.IsStatusConditionFalse(status.Conditions, workv1.ManifestApplied) {
			continue
		}
		if obj := s.own[of.Ordinal]; obj.Namespace != "" && bareID(obj) == (id{of.Group, of.Kind, of.Namespace, of.Name}) {
			kinds = append(kinds, kindOf(obj))
		}
	}
	return kinds
}

func withoutNamespace(manifest []byte) ([]byte, error) {
	var fields, metadata map[string]json.RawMessage
	err := json.Unmarshal(manifest, &fields)
	if err == nil {
		err = json.Unmarshal(fields["metadata"], &metadata)
	}
	if err != nil {
		return nil, err
	}
	delete(metadata, "namespace")
	if fields["metadata"], err = json.Marshal(metadata); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
