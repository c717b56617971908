package main

import (
	"context"
	"slices"
	"time"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
)

const (
	// An agent is quiet once, for this long, it has made no request but for its
	// heartbeat, and has used less than quietLoad of a core.
	quietSpan = 2 * time.Second
	quietLoad = 0.05
)

func tenfoldBurst(o *options) step {
	create := row{
		"tenfold.create", english.Sprintf("Burst of %d works: create", maxGrowth*o.works), seconds,
		target{tenTimes: "burst.create"},
	}
	memory := row{"tenfold.memory", "Resident memory after that burst", mebibytes, target{tenTimes: "burst.memory"}}
	return step{
		group: groupScale,
		floor: true,
		rows:  []row{create, memory},
		run: func(ctx context.Context, t *trial) error {
			t.burst = newBurst(maxGrowth * t.works)
			u, err := t.timeDelivery(ctx, create, t.burst, aftermath)
			if err == nil && t.subject.name != floor {
				t.record(memory, u.memory)
			}
			return err
		},
	}
}

// restart kills the agent, changes the middle work of a tenfold burst, and starts the agent again.
func restart(o *options) step {
	var (
		change = row{
			id:    "restart.change",
			title: english.Sprintf("Restart with %d works: until a change made meanwhile is applied", maxGrowth*o.works),
			unit:  seconds,
		}
		quiet    = row{id: "restart.quiet", title: "Restart: until its last request", unit: seconds}
		requests = row{id: "restart.requests", title: "Restart: requests, hub and cluster", unit: count}
		cpu      = row{id: "restart.cpu", title: "Restart: agent CPU", unit: seconds}
		memory   = row{id: "restart.memory", title: "Restart: resident memory afterwards", unit: mebibytes}
	)
	return step{
		group: groupScale,
		rows:  []row{change, quiet, requests, cpu, memory},
		run: func(ctx context.Context, t *trial) error {
			if err := t.needBurst(ctx, maxGrowth*t.works); err != nil {
				return err
			}
			if err := pause(ctx, aftermath); err != nil {
				return err
			}
			t.stopAgent()
			changed := t.burst.nextOf(len(t.burst.works) / 2)
			if err := t.write(ctx, changed); err != nil {
				return err
			}

			var started, applied time.Time
			var settled bool
			u, err := t.measure(ctx, "restart, with the wait for quiet,", 0, func() (err error) {
				started = time.Now()
				if err := t.startAgent(ctx); err != nil {
					return err
				}
				if err := t.awaitDelivered(ctx, changed); err != nil {
					return err
				}
				applied = time.Now()
				settled, err = t.awaitQuiet(ctx)
				return err
			})
			if err == nil {
				err = t.checkDelivered(ctx, t.burst)
			}
			if err != nil {
				return err
			}

			last := applied
			for _, request := range slices.Concat(u.hub, u.cluster) {
				if !isHeartbeat(request) && request.Time.After(last) {
					last = request.Time
				}
			}
			t.record(change, applied.Sub(started).Seconds())
			t.recordFigure(quiet, figure{last.Sub(started).Seconds(), !settled})
			t.recordFigure(requests, figure{float64(len(u.hub) + len(u.cluster)), !settled})
			t.recordFigure(cpu, figure{u.cpu, !settled})
			t.record(memory, u.memory)
			return nil
		},
	}
}

// awaitQuiet reports whether the agent falls quiet within -limit.
func (t *trial) awaitQuiet(ctx context.Context) (bool, error) {
	for deadline := time.Now().Add(t.limit); time.Now().Before(deadline); {
		onHub, onCluster := t.hub.AuditNow(), t.cluster.AuditNow()
		before, err := t.agentCPU()
		if err != nil {
			return false, err
		}
		if err := pause(ctx, quietSpan); err != nil {
			return false, err
		}
		after, err := t.agentCPU()
		if err != nil {
			return false, err
		}
		// The logs cost more to read, so only once the agent seems to rest.
		if after-before >= quietLoad*quietSpan.Seconds() {
			continue
		}
		asked, err := t.agentRequests(onHub, onCluster)
		if err != nil || len(slices.DeleteFunc(slices.Concat(asked.hub, asked.cluster), isHeartbeat)) == 0 {
			return err == nil, err
		}
	}
	return false, nil
}

func isHeartbeat(e sandbox.AuditEvent) bool { return e.Resource == "leases" }
