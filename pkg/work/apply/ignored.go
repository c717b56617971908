package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/json"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/work/ignore"
	"github.com/spokelet/spokelet/pkg/work/object"
	"github.com/spokelet/spokelet/pkg/work/stock"
)

// ignoredFields are the fields that a manifest's ignoreFields leave to the cluster.
type ignoredFields struct {
	// onPresent are written only at creation, and onChange only when the manifest changes.
	onPresent, onChange []ignore.Path
	// onPresentAsDeclared is onPresent as the manifest spells it, which differs for a Secret's stringData.
	onPresentAsDeclared []ignore.Path
}

func (f *ignoredFields) all() []ignore.Path {
	if f == nil {
		return nil
	}
	return slices.Concat(f.onPresent, f.onChange)
}

// resolveIgnored finds the fields that rules select. It also returns the manifest
// without those that count only at creation, since a change to them calls for no write.
func resolveIgnored(
	ctx context.Context, id object.ID, raw []byte, rules []workv1.IgnoreField,
) (ignored *ignoredFields, rest []byte, err error) {
	var m map[string]any
	if err := json.Unmarshal(raw, &m); err != nil {
		return nil, nil, err
	}
	ignored = &ignoredFields{}
	for _, rule := range rules {
		paths, err := ignore.Resolve(ctx, m, rule)
		if err != nil {
			return nil, nil, err
		}
		if rule.Condition == workv1.IgnoreFieldsConditionOnSpokeChange {
			ignored.onChange = append(ignored.onChange, paths...)
		} else {
			ignored.onPresent = append(ignored.onPresent, paths...)
		}
	}
	ignore.Remove(m, ignored.onPresent)
	if ignored.onPresentAsDeclared = slices.Clone(ignored.onPresent); id.IsSecret() {
		ignored.onPresent, ignored.onChange = asSecretData(ignored.onPresent, raw), asSecretData(ignored.onChange, raw)
	}
	rest, err = json.Marshal(m)
	return ignored, rest, err
}

// keepIgnoredFields copies the cluster's values of the ignored fields into m.
// Leaving those fields out of an apply would make the API server remove them.
// unchanged says that the object is known to have had this same manifest.
func (a *Applier) keepIgnoredFields(ctx context.Context, it *item, m manifest, unchanged bool) error {
	if it.ignored == nil {
		return nil
	}
	content, err := a.fetch(ctx, it)
	if err != nil {
		return err
	}
	// A stock agent's hash also shows whether the manifest has changed. It is kept
	// true, because a stock agent that returns would overwrite the fields otherwise.
	if left := content.GetAnnotations()[stock.HashAnnotation]; left != "" {
		current := left
		if !unchanged {
			current = stock.Hash(a.raw(it), it.ignored.onPresentAsDeclared)
		}
		child(m.metadata(), "annotations")[stock.HashAnnotation] = current
		unchanged = current == left
	}
	kept := it.ignored.onPresent
	if unchanged {
		kept = it.ignored.all()
	}
	ignore.KeepLive(m, content.Object, kept)
	m.metadata()["resourceVersion"] = content.GetResourceVersion()
	return nil
}
