package main

import "context"

// joining reports the join with which every trial begins.
func joining() step {
	join := row{"join", "Agent start to CSR, plus acceptance to Available", seconds, target{timesLifted: 3}}
	return step{group: groupTable, rows: []row{join}, run: func(_ context.Context, t *trial) error {
		t.tell("start to CSR took %s, and acceptance to Available %s", t.toCSR, t.toAvailable)
		t.record(join, (t.toCSR + t.toAvailable).Seconds())
		return nil
	}}
}

func memoryAtRest() step {
	memory := row{"memory", "Resident memory, no works", mebibytes, target{atMost: 32}}
	return step{group: groupTable, rows: []row{memory}, run: func(ctx context.Context, t *trial) error {
		// Stock starts its work agent up to a second after it has joined.
		if err := pause(ctx, 2*lull); err != nil {
			return err
		}
		resident, err := t.agentMemory()
		if err == nil {
			t.record(memory, resident)
		}
		return err
	}}
}
