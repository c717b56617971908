package main

import (
	"context"
	"time"
)

const (
	objectsPerWork = 5
	// aftermath is how long after a burst the agent's costs still count towards it.
	aftermath = 3 * time.Second
)

func newBurst(works int) *batch { return newBatch("burst", works, configMaps(objectsPerWork)) }

// needBurst leaves a burst delivered, for a step that comes after one.
func (t *trial) needBurst(ctx context.Context, works int) error {
	if t.burst != nil {
		return nil
	}
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	t.burst = newBurst(works)
	return t.provide(ctx, t.burst)
}

// needNoBurst removes the burst, for a step that measures an agent with nothing else to do.
func (t *trial) needNoBurst(ctx context.Context) error {
	burst := t.burst
	if t.burst = nil; burst == nil {
		return nil
	}
	return t.discard(ctx, burst)
}

func burstCreate(o *options) step {
	// The targets for requests are those of 500 works, in proportion.
	share := float64(o.works) / 500
	var (
		create  = row{"burst.create", english.Sprintf("Burst of %d works: create", o.works), seconds, target{timesLifted: 2}}
		cpu     = row{"burst.cpu", "Agent CPU for the burst", seconds, target{timesLifted: 3}}
		hub     = row{"burst.requests.hub", "Requests for the burst: hub", count, target{atMost: 1050 * share}}
		cluster = row{"burst.requests.cluster", "Requests for the burst: cluster", count, target{atMost: 3700 * share}}
		memory  = row{"burst.memory", "Resident memory after the burst", mebibytes, target{atMost: 56}}
	)
	return step{
		group: groupTable,
		floor: true,
		rows:  []row{create, cpu, hub, cluster, memory},
		run: func(ctx context.Context, t *trial) error {
			t.burst = newBurst(t.works)
			u, err := t.timeDelivery(ctx, create, t.burst, aftermath)
			if err != nil {
				return err
			}
			t.record(cpu, u.cpu)
			t.record(hub, float64(len(u.hub)))
			t.record(cluster, float64(len(u.cluster)))
			if t.subject.name != floor { // The floor is this program, with etcd linked in.
				t.record(memory, u.memory)
			}
			return nil
		},
	}
}

func burstUpdate() step {
	update := row{"burst.update", "Burst: update all", seconds, target{timesLifted: 2}}
	return step{group: groupTable, floor: true, rows: []row{update}, run: func(ctx context.Context, t *trial) error {
		if err := t.needBurst(ctx, t.works); err != nil {
			return err
		}
		t.burst = t.burst.next()
		_, err := t.timeDelivery(ctx, update, t.burst, lull)
		return err
	}}
}

func burstDelete() step {
	remove := row{"burst.delete", "Burst: delete all", seconds, target{timesLifted: 2.5}}
	return step{group: groupTable, floor: true, rows: []row{remove}, run: func(ctx context.Context, t *trial) error {
		if err := t.needBurst(ctx, t.works); err != nil {
			return err
		}
		u, err := t.measure(ctx, remove.id, 0, func() error { return t.withdraw(ctx, t.burst) })
		if err == nil {
			err = t.checkGone(ctx, t.burst)
		}
		if t.burst = nil; err == nil {
			t.record(remove, u.elapsed.Seconds())
		}
		return err
	}}
}
