package work

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/kube"
)

// fieldStep matches one step of an API server's field path, such as spec.ports[1].name.
var fieldStep = regexp.MustCompile(`[A-Za-z0-9]+`)

// clearWay handles a valid manifest that merges into an invalid object,
// because a default or someone's edit excludes what it declares: a Recreate
// strategy beside rollingUpdate, or a port beside its own renumbered copy.
// It sets the parts that the server names to exactly what is declared, in one
// write that the server refuses if that is no better, and applies again.
func (r *run) clearWay(ctx context.Context, it *item, m manifest, refusal error) (cleared bool, err error) {
	status, _ := errors.AsType[*apierrors.StatusError](refusal)
	if status == nil || status.ErrStatus.Details == nil || onlyData(*it.api) ||
		it.failure != nil && it.failure.version == it.live.ResourceVersion && it.failure.err.Error() == refusal.Error() {
		return false, nil
	}
	live, version, err := r.fetch(ctx, it)
	if err != nil {
		return false, err
	}
	patch := kube.AtVersion(version)
	for _, cause := range status.ErrStatus.Details.Causes {
		if op, ok := enclosing(fieldStep.FindAllString(cause.Field, -1), m, live.Object); ok {
			patch = append(patch, op)
		}
	}
	if len(patch) == 1 {
		return false, nil
	}
	written, err := objects(r.client, *it.api, it.id.namespace).Patch(ctx, it.id.name, types.JSONPatchType, patch)
	if apierrors.IsInvalid(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	r.sawWritten(it, written)
	if err := r.tidyOwners(ctx, it); err != nil {
		return false, err
	}
	delete(m.metadata(), "resourceVersion")
	return true, r.send(ctx, it, m)
}

// enclosing returns the operation that gives the map around a field, or the
// list around that, its declared value. It never spans a whole top-level field.
func enclosing(steps []string, declared manifest, live map[string]any) (op kube.Operation, ok bool) {
	isIndex := func(step string) bool { _, err := strconv.Atoi(step); return err == nil }
	if n := len(steps); n > 0 && !isIndex(steps[n-1]) {
		steps = steps[:n-1]
	}
	if n := len(steps); n > 0 && isIndex(steps[n-1]) {
		steps = steps[:n-1]
	}
	if len(steps) < 2 || steps[0] == "metadata" {
		return op, false
	}
	var want, have any = map[string]any(declared), live
	op.Op = "add"
	for _, step := range steps {
		if want, have, step = descend(want, have, step); want == nil || have == nil {
			return op, false
		}
		op.Path += "/" + step
	}
	op.Value = want
	// Whole containers would take injected ones with them.
	return op, !slices.Contains([]string{"containers", "initContainers", "spec"}, steps[len(steps)-1])
}

// descend takes one step in both objects, and returns it as it is in the live one.
func descend(want, have any, step string) (nextWant, nextHave any, liveStep string) {
	if wantMap, ok := want.(map[string]any); ok {
		haveMap, _ := have.(map[string]any)
		return wantMap[step], haveMap[step], step
	}
	wantList, _ := want.([]any)
	haveList, _ := have.([]any)
	name := func(element any) string {
		fields, _ := element.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	if i, err := strconv.Atoi(step); err == nil && i < len(wantList) && name(wantList[i]) != "" {
		if j := slices.IndexFunc(haveList, func(e any) bool { return name(e) == name(wantList[i]) }); j >= 0 {
			return wantList[i], haveList[j], strconv.Itoa(j)
		}
	}
	return nil, nil, ""
}
