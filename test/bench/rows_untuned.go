package main

import (
	"context"
	"fmt"
	"time"
)

// farRoundTrip is the distance of the far hub.
const farRoundTrip = 100 * time.Millisecond

// kindBurst is a burst of a fifth of the works, with other contents.
func kindBurst(o *options, id, what string, contents contents) step {
	works := max(o.works/5, 1)
	create := row{id: id + ".create", title: english.Sprintf("%d works of %s: create", works, what), unit: seconds}
	update := row{id: id + ".update", title: english.Sprintf("%d works of %s: update", works, what), unit: seconds}
	return step{
		group: groupUntuned,
		floor: true,
		rows:  []row{create, update},
		run: func(ctx context.Context, t *trial) error {
			if err := t.needNoBurst(ctx); err != nil {
				return err
			}
			b := newBatch(id, works, contents)
			if _, err := t.timeDelivery(ctx, create, b, lull); err != nil {
				return err
			}
			if _, err := t.timeDelivery(ctx, update, b.next(), lull); err != nil {
				return err
			}
			return t.discard(ctx, b)
		},
	}
}

// oneWork leaves its objects in place, because deleting a namespace or a CRD
// takes Kubernetes seconds. Such steps go last.
func oneWork(id, title string, contents contents) step {
	create := row{id: id, title: title, unit: seconds}
	return step{group: groupUntuned, floor: true, rows: []row{create}, run: func(ctx context.Context, t *trial) error {
		if err := t.needNoBurst(ctx); err != nil {
			return err
		}
		_, err := t.timeDelivery(ctx, create, newBatch(id, 1, contents), lull)
		return err
	}}
}

func farSmallWork() step {
	return small.step(groupUntuned,
		row{id: "far.small", title: fmt.Sprintf("Hub %s away: one small work", farTitle), unit: seconds})
}

var farTitle = seconds.format(figure{Value: farRoundTrip.Seconds()})

func farBurst(o *options) step {
	create := row{
		id: "far.burst", title: english.Sprintf("Hub %s away: burst of %d works", farTitle, o.works), unit: seconds,
	}
	return step{group: groupUntuned, floor: true, rows: []row{create}, run: func(ctx context.Context, t *trial) error {
		t.burst = newBurst(t.works)
		_, err := t.timeDelivery(ctx, create, t.burst, 0)
		return err
	}}
}
