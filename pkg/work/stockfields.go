package work

import (
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/work/fields"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

// stockManager is the field manager of a stock agent's creates and updates.
const stockManager = "work-agent"

// takeStockFields passes the fields that a stock agent wrote to the work's
// manager, so that the apply that follows removes those no longer declared.
// Under ServerSideApply both agents use one manager, and there is nothing to pass.
func (r *run) takeStockFields(ctx context.Context, it *item) error {
	if it.serverSide() != nil || !slices.ContainsFunc(it.live.owners, func(o fields.Owner) bool { return !o.Applied && o.Manager == stockManager }) {
		return nil
	}
	// Stock has one manager for all works, so each other work must have taken its own fields first.
	if slices.ContainsFunc(r.ledger.holders(it.live.uid), func(h holder) bool { return !h.own }) ||
		slices.ContainsFunc(r.desires.claimsOn(*it.api, it.id), func(c *claim) bool {
			return c.of.key != r.key && !c.readOnly.Load() && c.enforced.Load() == nil
		}) {
		return nil
	}
	live, _, err := r.fetch(ctx, it)
	if err != nil || live.GetUID() != it.live.uid {
		return err // the apply names the UID, and so fails
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(stockManager), it.applyOptions().FieldManager)
	if err != nil || patch == nil {
		return err
	}
	written, err := objects(r.client, *it.api, it.id.namespace).Patch(ctx, it.id.name, types.JSONPatchType, json.RawMessage(patch))
	if err == nil {
		r.sawWritten(it, written)
	}
	return err
}

// carryStockHash reports whether the object already has this manifest: if that
// is known, or by the hash that a stock agent left on it. It keeps that hash
// true in m, since a stock agent that returns overwrites OnSpokeChange fields otherwise.
func (r *run) carryStockHash(it *item, m manifest, live *unstructured.Unstructured, known bool) (unchanged bool) {
	const key = workv1.ManifestConfigSpecHashAnnotationKey
	left := live.GetAnnotations()[key]
	if left == "" {
		return known
	}
	current := left
	if !known {
		current = stockHash(r.raw(it), it.ignored.atCreation)
	}
	child(m.metadata(), "annotations")[key] = current
	return current == left
}

// stockHash is a stock agent's hash of a manifest, less the given fields.
func stockHash(raw []byte, without []ignore.Path) string {
	var obj unstructured.Unstructured
	_ = utiljson.Unmarshal(raw, &obj.Object) // it has been parsed before
	ignore.Remove(obj.Object, without)
	obj.SetUID("")
	dropNullTimestamps(obj.Object)
	return fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, &obj)))
}

func dropNullTimestamps(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			dropNullTimestamps(element)
		}
	case map[string]any:
		if metadata, ok := value["metadata"].(map[string]any); ok && metadata["creationTimestamp"] == nil {
			delete(metadata, "creationTimestamp")
		}
		for _, field := range value {
			dropNullTimestamps(field)
		}
	}
}
