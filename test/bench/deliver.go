package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// writers is how many clients write a batch.
const writers = 16

// workState is all that the benchmark decodes of a work that it watches.
type workState struct {
	kube.Meta `json:"metadata"`
	Status    struct {
		Conditions []workCondition `json:"conditions"`
	} `json:"status"`
}

type workCondition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	ObservedGeneration int64                  `json:"observedGeneration"`
}

func (w *workState) delivered(generation int64) bool {
	return w != nil &&
		slices.Contains(w.Status.Conditions, workCondition{workv1.WorkApplied, metav1.ConditionTrue, generation}) &&
		slices.Contains(w.Status.Conditions, workCondition{workv1.WorkAvailable, metav1.ConditionTrue, generation})
}

func (t *trial) hubWorks() kube.Resource[*encoded] {
	return kube.As[*encoded](kube.Metadata(kube.ManifestWorks)).On(t.hub.client).In(clusterName)
}

// deliver writes a batch, and returns once all of it is Applied and Available.
func (t *trial) deliver(ctx context.Context, b *batch) error {
	if err := t.write(ctx, b); err != nil {
		return err
	}
	return t.awaitDelivered(ctx, b)
}

func (t *trial) write(ctx context.Context, b *batch) error {
	return each(ctx, b.works, writers, func(ctx context.Context, _ int, w work) (err error) {
		if b.generation == 1 {
			_, err = t.hubWorks().Create(ctx, &encoded{body: w.body})
		} else {
			_, err = t.hubWorks().Patch(ctx, w.name, types.MergePatchType, w.body)
		}
		return err
	})
}

func (t *trial) awaitDelivered(ctx context.Context, b *batch) error {
	return t.await(ctx, b, "applied and available", func(w *workState) bool { return w.delivered(b.generation) })
}

// withdraw deletes a delivered batch, and returns once its works are gone.
func (t *trial) withdraw(ctx context.Context, b *batch) error {
	err := each(ctx, b.works, writers, func(ctx context.Context, _ int, w work) error {
		_, err := t.hubWorks().Delete(ctx, w.name, "")
		return err
	})
	if err != nil {
		return err
	}
	return t.await(ctx, b, "gone", func(w *workState) bool { return w == nil })
}

// await costs one look per change, since it never goes back to a work that has passed.
func (t *trial) await(ctx context.Context, b *batch, what string, reached func(*workState) bool) error {
	pending := b.works
	err := t.states.until(ctx, func() bool {
		for len(pending) > 0 && reached(t.states.get(pending[0].name)) {
			pending = pending[1:]
		}
		return len(pending) == 0
	})
	if err != nil {
		return fmt.Errorf("work %s is not %s (%+v): %w", pending[0].name, what, t.states.get(pending[0].name), err)
	}
	return nil
}

// provide delivers and checks a batch that is not itself measured.
func (t *trial) provide(ctx context.Context, b *batch) error {
	if err := t.deliver(ctx, b); err != nil {
		return err
	}
	return t.checkDelivered(ctx, b)
}

// discard withdraws and checks a batch whose deletion is not measured.
func (t *trial) discard(ctx context.Context, b *batch) error {
	if err := t.withdraw(ctx, b); err != nil {
		return err
	}
	return t.checkGone(ctx, b)
}

// warmUp takes the agent and both servers through a work's life, once, so that
// no row pays for the first connections, discovery and watches.
func (t *trial) warmUp(ctx context.Context) error {
	if t.warm {
		return nil
	}
	t.warm = true
	b := newBatch("warm-up", 4, configMaps(2))
	for _, generation := range []*batch{b, b.next()} {
		if err := t.provide(ctx, generation); err != nil {
			return err
		}
	}
	return t.discard(ctx, b)
}

// timeDelivery delivers and checks a batch. The usage goes on for tail after the delivery.
func (t *trial) timeDelivery(ctx context.Context, r row, b *batch, tail time.Duration) (usage, error) {
	u, err := t.measure(ctx, r.id, tail, func() error { return t.deliver(ctx, b) })
	if err == nil {
		err = t.checkDelivered(ctx, b)
	}
	if err == nil {
		t.record(r, u.elapsed.Seconds())
	}
	return u, err
}

// each calls do for all items, so many at once, until one fails.
func each[T any](ctx context.Context, items []T, atOnce int, do func(context.Context, int, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error { return do(ctx, i, item) })
	}
	return group.Wait()
}
