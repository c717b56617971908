package apply

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/work/object"
)

// fieldStep matches one step of an API server's field path, such as spec.ports[1].name.
var fieldStep = regexp.MustCompile(`[A-Za-z0-9]+`)

// replaceClashingFields handles a valid manifest that merges into an invalid
// object, because a default or someone's edit excludes what it declares. One
// example is the strategy Recreate beside a defaulted rollingUpdate.
//
// It sets the parts that refusal names to exactly what is declared, and applies
// again. The API server refuses that first write too if it is no better.
func (a *Applier) replaceClashingFields(
	ctx context.Context, it *item, m manifest, refusal error,
) (fixed bool, err error) {
	status, _ := errors.AsType[*apierrors.StatusError](refusal)
	triedBefore := it.failure != nil && it.failure.seen.objectVersion == it.live.ResourceVersion &&
		it.failure.err.Error() == refusal.Error()
	if status == nil || status.ErrStatus.Details == nil || object.OnlyData(*it.api) || triedBefore {
		return false, nil
	}
	content, err := a.fetch(ctx, it)
	if err != nil {
		return false, err
	}
	patch := kube.AtVersion(content.GetResourceVersion())
	for _, cause := range status.ErrStatus.Details.Causes {
		if op, ok := resetEnclosing(fieldStep.FindAllString(cause.Field, -1), m, content.Object); ok {
			patch = append(patch, op)
		}
	}
	if len(patch) == 1 {
		return false, nil
	}
	if err := a.patch(ctx, it, types.JSONPatchType, patch); apierrors.IsInvalid(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := a.dropOwnPastManagers(ctx, it); err != nil {
		return false, err
	}
	delete(m.metadata(), "resourceVersion")
	return true, a.send(ctx, it, m)
}

// resetEnclosing returns the operation that gives the map around a field, or the
// list around that map, its declared value. It never resets a whole top-level field.
func resetEnclosing(steps []string, declared manifest, live map[string]any) (op kube.Operation, ok bool) {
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
	// Resetting all of a pod's containers would remove injected ones.
	return op, !slices.Contains([]string{"containers", "initContainers", "spec"}, steps[len(steps)-1])
}

// descend takes one step in the declared and in the live object. It also returns
// the step in the live object, where an element of a list can have another index.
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
