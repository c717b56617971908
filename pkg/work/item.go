package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

// item is one manifest of one revision of a work.
type item struct {
	*claim
	ordinal int
	// live is the object as last seen, or nil if it is absent.
	live    *observed
	failure *failure
	reading *reading
	// busy says that a goroutine of the current run is applying it, and alone may touch it.
	busy bool

	// The rest is set once the manifest is resolved, and progress is nil until then.
	*progress
	api *kube.API
	id  objectID
	config
	watch  *watch
	digest string
	// ignored is nil without ignoreFields.
	ignored *ignored
}

// ignored lists the fields that a manifest leaves to the cluster.
type ignored struct {
	present, changed []ignore.Path
	// atCreation is present as the manifest spells it, which differs for a Secret's stringData.
	atCreation []ignore.Path
}

// progress is what this process knows of an object, across revisions of its work.
type progress struct {
	// applied is the digest of the manifest that the object was last seen to have.
	applied string
	// fields are those that the work's manager owned at that moment.
	fields      string
	fieldsKnown bool
	// completed holds the final conditions of a manifest that is Complete.
	completed *reading
	drift     *drift
}

// failure is why a manifest is not applied, and when it is worth another try.
type failure struct {
	err     error
	backoff retry.Backoff
	slow    bool
	// It is retried at retryAt, or sooner if the object's version or the count of arrivals changes.
	retryAt  time.Time
	version  string
	arrivals int64
}

// ignoreError is a fault in ignoreFields, which has a reason of its own.
type ignoreError struct{ error }

// permanent is a fault of the manifest itself, which no retry mends.
type permanent struct{ error }

func (e permanent) Unwrap() error { return e.error }

func (it *item) resolved() bool { return it.progress != nil }

func (it *item) reportOnly() bool {
	return cmp.Or(it.driftMode, it.of.driftMode) == v1alpha1.DriftReport
}

// applyOptions returns the field manager, and whether it takes fields from others.
func (it *item) applyOptions() kube.ApplyOptions {
	if settings := it.serverSide(); settings != nil {
		return kube.ApplyOptions{FieldManager: cmp.Or(settings.FieldManager, workv1.DefaultFieldManager), Force: settings.Force}
	}
	return kube.ApplyOptions{FieldManager: fieldManager(it.of.name), Force: true}
}

// check finds what is wrong with a manifest whatever the cluster serves.
func (c *claim) check() error {
	switch mode := cmp.Or(c.driftMode, c.of.driftMode); {
	case c.Kind == "" || c.Version == "":
		return errors.New("the manifest has no valid apiVersion and kind")
	case c.name == "":
		return errors.New("the manifest has no metadata.name; generateName is not supported")
	case len(content.IsPathSegmentName(c.name)) > 0:
		return fmt.Errorf("%q is not a valid name", c.name)
	case mode != "" && mode != v1alpha1.DriftRepair && mode != v1alpha1.DriftReport:
		return fmt.Errorf("annotation %s is %q: use %s or %s", v1alpha1.AnnotationDrift, mode, v1alpha1.DriftRepair, v1alpha1.DriftReport)
	}
	return nil
}

// resolve finds out which objects the unresolved manifests name.
func (r *run) resolve(ctx context.Context) {
	type found struct {
		api *kube.API
		err error
	}
	kinds := map[schema.GroupVersionKind]found{}
	for _, it := range r.items {
		if it.busy || it.resolved() || !r.due(it) {
			continue
		}
		if err := it.check(); err != nil {
			r.fail(it, permanent{err})
			continue
		}
		f, ok := kinds[it.GroupVersionKind]
		if !ok {
			api, err := r.discovery.Kind(ctx, it.Group, it.Version, it.Kind)
			f = found{&api, err}
			kinds[it.GroupVersionKind] = f
		}
		switch {
		case errors.Is(f.err, kube.ErrUnserved):
			r.fail(it, fmt.Errorf("kind %s of %s is %w: install its CRD, or correct the apiVersion", it.Kind, it.GroupVersion(), f.err))
		case f.err != nil:
			it.interrupted.Store(interruption(f.err))
			r.fail(it, f.err)
		default:
			r.fail(it, r.bind(ctx, it, f.api))
		}
	}
}

// bind resolves a manifest whose kind is served as api.
func (r *run) bind(ctx context.Context, it *item, api *kube.API) error {
	it.api, it.id = api, objectID{group: api.Group, resource: api.Resource, name: it.name}
	if api.Namespaced {
		if it.id.namespace = it.namespace; it.id.namespace == "" {
			return permanent{fmt.Errorf("%s %s is a namespaced manifest with no namespace: set metadata.namespace", it.Kind, it.id.name)}
		} else if len(content.IsPathSegmentName(it.id.namespace)) > 0 {
			return permanent{fmt.Errorf("%q is not a valid namespace", it.id.namespace)}
		}
	}
	if first := r.byID[it.id]; first != nil {
		return permanent{fmt.Errorf("manifest %d already declares %s", first.ordinal, it.id)}
	}
	it.config = configFor(r.work.Spec.ManifestConfigs, it.id)
	if err := r.setDigest(ctx, it); err != nil {
		return err
	}
	it.readOnly.Store(it.is(workv1.UpdateStrategyTypeReadOnly))
	it.wantsBody.Store(it.hasRules() && r.executor == "" || it.canComplete())
	if it.progress = r.earlier[it.id]; it.progress == nil {
		it.progress = &progress{completed: r.reportedComplete(it)}
	}
	if it.applied != it.digest {
		it.drift = nil // a new manifest is a new start
	}
	if !it.canComplete() {
		it.completed = nil
	}
	r.byID[it.id] = it
	return nil
}

// setDigest sums up all that calls for a write when it changes.
func (r *run) setDigest(ctx context.Context, it *item) error {
	manifest, strategy := r.raw(it), ""
	if settings := it.serverSide(); settings != nil {
		strategy = fmt.Sprint(it.applyOptions())
		if len(settings.IgnoreFields) > 0 {
			var err error
			if manifest, err = it.resolveIgnored(ctx, manifest, settings.IgnoreFields); err != nil {
				return ignoreError{fmt.Errorf("ignoreFields: %w", err)}
			}
		}
	} else if it.is(workv1.UpdateStrategyTypeCreateOnly) || it.is(workv1.UpdateStrategyTypeReadOnly) {
		manifest, strategy = nil, string(it.strategy.Type)
	}
	it.digest = strings.Clone(hash(string(manifest), strategy, r.executor)[:digestLength])
	return nil
}

// resolveIgnored returns the manifest without the fields that count only at creation.
func (it *item) resolveIgnored(ctx context.Context, raw []byte, rules []workv1.IgnoreField) ([]byte, error) {
	var manifest map[string]any
	if err := json.Unmarshal(raw, &manifest); err != nil {
		return nil, err
	}
	it.ignored = &ignored{}
	for _, rule := range rules {
		paths, err := ignore.Resolve(ctx, manifest, rule)
		if err != nil {
			return nil, err
		}
		if rule.Condition == workv1.IgnoreFieldsConditionOnSpokeChange {
			it.ignored.changed = append(it.ignored.changed, paths...)
		} else {
			it.ignored.present = append(it.ignored.present, paths...)
		}
	}
	ignore.Remove(manifest, it.ignored.present)
	if it.ignored.atCreation = slices.Clone(it.ignored.present); it.isSecret() {
		it.ignored.present, it.ignored.changed = asSecretData(it.ignored.present, raw), asSecretData(it.ignored.changed, raw)
	}
	return json.Marshal(manifest)
}

func (r *run) raw(it *item) []byte { return r.work.Spec.Workload.Manifests[it.ordinal].Raw }
