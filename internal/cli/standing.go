package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// standing is one Delivery or GitRepo.
type standing[T listable] struct {
	noun, plural    string
	namespace, name string
	kind            kube.Type[T]
	status          func(T) v1alpha1.GitRepoStatus
}

func (s standing[T]) String() string { return s.noun + " " + s.name }

func (s standing[T]) api(c call) kube.Resource[T] { return s.kind.On(c.client).In(s.namespace) }

func typeOf[T kube.Object](t kube.Type[T]) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: t.Group + "/" + t.Version, Kind: t.Kind}
}

func (s standing[T]) get(ctx context.Context, c call) (T, error) {
	obj, err := s.api(c).Get(ctx, s.name)
	if absent(err) {
		return obj, fmt.Errorf("there is no %s %q: `spokectl get %s` lists them all", s.noun, strings.TrimPrefix(s.namespace+"/"+s.name, "/"), s.plural)
	}
	return obj, err
}

// writable returns what is stored, if anything, unless that is being deleted.
func (s standing[T]) writable(ctx context.Context, c call) (T, error) {
	obj, err := s.api(c).Get(ctx, s.name)
	switch {
	case absent(err):
		return obj, nil
	case err == nil && obj.GetDeletionTimestamp() != nil:
		return obj, fmt.Errorf("%s is being deleted: `spokectl get %s` shows what that waits for", s, s.plural)
	}
	return obj, err
}

// setSpec merges one field into the spec of the very object that was read.
func (s standing[T]) setSpec(ctx context.Context, c call, obj T, field string, value any) (T, error) {
	patch := map[string]any{"metadata": map[string]any{"uid": obj.GetUID()}, "spec": map[string]any{field: value}}
	obj, err := s.api(c).Patch(ctx, s.name, types.MergePatchType, patch)
	if err != nil {
		return obj, fmt.Errorf("set %s of %s: %w", field, s, err)
	}
	return obj, nil
}

// wrote reports a write, and waits for its rollout if asked to.
func (s standing[T]) wrote(ctx context.Context, c call, before, after T, targets *targetFlags, flags writeFlags, wait bool) error {
	var none T
	did := "updated"
	if before == none {
		did = "created"
	} else if before.GetGeneration() == after.GetGeneration() {
		did = "unchanged"
	}
	c.sayf("%s: %s", s, flags.did(did))
	missing := targets.missingGroup(ctx, c)
	switch {
	case wait && !flags.dryRun && missing != nil:
		return missing
	case wait && !flags.dryRun:
		return s.await(ctx, c, after)
	case missing != nil:
		c.notef("%s", missing)
	}
	return nil
}

// await waits until all clusters but the stale ones are ready at the written generation.
func (s standing[T]) await(ctx context.Context, c call, written T) error {
	return s.until(ctx, c, written, func(now T, exists bool) error {
		if !exists || now.GetDeletionTimestamp() != nil {
			return errors.New("it was deleted")
		}
		status := s.status(now)
		ready, pending := progressOf(now, status.RolloutStatus)
		switch {
		case ready == nil:
			return pending
		case ready.Reason == v1alpha1.ReasonBadContent, ready.Reason == v1alpha1.ReasonFetchFailed, ready.Reason == v1alpha1.ReasonPaused:
			return errors.New(ready.Reason + ": " + printable(ready.Message))
		case ready.Status != metav1.ConditionTrue:
			return pending
		}
		for _, note := range status.Notes {
			c.notef("%s: %s", s, printable(note))
		}
		if status.Commit != "" {
			c.sayf("%s: commit %.12s: %s", s, status.Commit, ready.Message)
		} else {
			c.sayf("%s: %s", s, ready.Message)
		}
		return nil
	})
}

// progressOf returns the Ready condition, unless the hub has not seen the present spec, and what to say while waiting.
func progressOf(owner metav1.Object, status v1alpha1.RolloutStatus) (*metav1.Condition, notYet) {
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || status.ObservedGeneration != owner.GetGeneration() {
		return nil, notYet{step: "the hub has not taken it up", advice: checkHub}
	}
	lines := []string{printable(ready.Message)}
	for _, example := range status.Examples {
		lines = append(lines, printable(fmt.Sprintf("%s: %s: %s", strings.TrimSuffix(example.Cluster+"/"+example.Bundle, "/"), example.State, example.Reason)))
	}
	return ready, notYet{step: lines[0], full: strings.Join(lines, "\n  ")}
}

func (s standing[T]) until(ctx context.Context, c call, written T, check func(now T, exists bool) error) error {
	w := newWatcher(ctx)
	defer w.stop()
	cache := watch(w, s.api(c), kube.Named(s.name))
	err := cache.Wait(ctx)
	if err == nil {
		err = w.until(ctx, c.progress(s.String()), func() error {
			var none T
			now := cache.Get(s.namespace, s.name)
			return check(now, now != none && now.GetUID() == written.GetUID())
		})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s, err)
	}
	return nil
}

type removalFlags struct {
	writeFlags
	wait, keep bool
}

func (f *removalFlags) bindRemoval(cmd *cobra.Command) {
	f.bind(cmd)
	cmd.Flags().BoolVar(&f.wait, "wait", false, "wait until every cluster has let go of the objects")
	cmd.Flags().BoolVar(&f.keep, "keep-resources", false, "leave all objects on the clusters")
}

func (s standing[T]) remove(ctx context.Context, c call, flags removalFlags) error {
	var none, remaining T
	obj, err := s.get(ctx, c)
	if err == nil && !flags.dryRun && flags.keep {
		obj, err = s.setSpec(ctx, c, obj, "keepResources", true)
	}
	if err == nil && !flags.dryRun {
		remaining, err = s.api(c).Delete(ctx, s.name, obj.GetUID())
	}
	if err == nil && remaining != none && !flags.wait {
		c.sayf("%s: being deleted", s)
		return nil
	}
	if err == nil && remaining != none {
		err = s.until(ctx, c, obj, func(now T, exists bool) error {
			if !exists {
				return nil
			}
			_, pending := progressOf(now, s.status(now).RolloutStatus)
			return pending
		})
	}
	if err == nil {
		c.sayf("%s: %s", s, flags.did("deleted"))
	}
	return err
}

func rolloutCells(owner metav1.Object, status v1alpha1.RolloutStatus) (ready, state, message string) {
	ready = fmt.Sprintf("%d/%d", status.Clusters.Ready, status.Clusters.Total)
	condition, pending := progressOf(owner, status)
	switch {
	case condition == nil:
		return ready, unreported, pending.step
	case condition.Status == metav1.ConditionTrue && status.Clusters.Stale == 0:
		return ready, condition.Reason, ""
	}
	return ready, condition.Reason, workstate.Clip(condition.Message, 300)
}
