package main

import (
	"context"
	"fmt"
	"time"
)

// series is a row's samples: single works, delivered one after another.
type series struct {
	// Each round begins with no works, so that an agent that polls is not slowed by earlier large ones.
	rounds, samples, objects int
	// gap lets the agent finish with one sample, and refills a rate limiter, before the next.
	gap time.Duration
}

var (
	small = series{rounds: 1, samples: 15, objects: 1, gap: 150 * time.Millisecond}
	large = series{rounds: 2, samples: 1, objects: 300, gap: 300 * time.Millisecond}
)

func smallWork() step {
	return small.step(groupTable, row{"small", "One small work", seconds, target{timesLifted: 1.5}})
}

func largeWork() step {
	return large.step(groupTable,
		row{"large", fmt.Sprintf("One work of %d objects", large.objects), seconds, target{timesLifted: 3}})
}

func (s series) step(group string, r row) step {
	return step{group: group, floor: true, rows: []row{r}, run: func(ctx context.Context, t *trial) error {
		return s.play(ctx, t, r, func(b *batch) (time.Duration, error) {
			started := time.Now()
			err := t.deliver(ctx, b)
			return time.Since(started), err
		})
	}}
}

// play records what deliver returns for each sample.
func (s series) play(ctx context.Context, t *trial, r row, deliver func(*batch) (time.Duration, error)) error {
	err := t.needNoBurst(ctx)
	for round := 0; round < s.rounds && err == nil; round++ {
		err = s.playRound(ctx, t, r, round, deliver)
	}
	return err
}

// playRound deletes the works only at the end, so that the verbose figures are those of delivery alone.
func (s series) playRound(
	ctx context.Context, t *trial, r row, round int, deliver func(*batch) (time.Duration, error),
) error {
	batches, took := make([]*batch, s.samples), make([]time.Duration, s.samples)
	for i := range batches {
		batches[i] = newBatch(fmt.Sprintf("%s.%d", r.id, round*s.samples+i), 1, configMaps(s.objects))
	}
	_, err := t.measure(ctx, fmt.Sprintf("%s x%d, with pauses,", r.id, s.samples), 0, func() (err error) {
		for i, b := range batches {
			if took[i], err = deliver(b); err != nil {
				return err
			}
			if err := pause(ctx, s.gap); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, b := range batches {
		if err := t.checkDelivered(ctx, b); err != nil {
			return err
		}
		if err := t.discard(ctx, b); err != nil {
			return err
		}
		t.record(r, took[i].Seconds())
	}
	return nil
}
