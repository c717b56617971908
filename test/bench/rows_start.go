package main

import (
	"context"
	"fmt"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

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
		return t.recordMemory(ctx, memory)
	}}
}

// memoryInACrowd delivers one Secret to a cluster that has many of its own.
func memoryInACrowd() step {
	const unrelated = 20_000
	memory := row{
		"crowd", english.Sprintf("Resident memory, one Secret delivered among %d others", unrelated), mebibytes, target{},
	}
	secret := func(s source, name string) manifest {
		return s.object("v1", "Secret", namespace, name, fields{"data": fields{"value": s.noise(1024)}})
	}
	return step{group: groupScale, rows: []row{memory}, run: func(ctx context.Context, t *trial) error {
		secrets := kube.As[*encoded](kube.Metadata(kube.Secrets)).On(t.cluster.client).In(namespace)
		err := each(
			ctx,
			make([]struct{}, unrelated),
			kube.DefaultMaxInFlight,
			func(ctx context.Context, i int, _ struct{}) error {
				name := fmt.Sprint("unrelated-", i)
				_, err := secrets.Create(ctx, &encoded{body: secret(newSource("unrelated", name, 1), name).body})
				return err
			},
		)
		if err != nil {
			return err
		}
		if err := t.provide(
			ctx,
			newBatch("crowd", 1, func(s source) []manifest { return []manifest{secret(s, s.work)} }),
		); err != nil {
			return err
		}
		return t.recordMemory(ctx, memory)
	}}
}

func (t *trial) recordMemory(ctx context.Context, memory row) error {
	// Stock starts its work agent up to a second after it has joined.
	if err := pause(ctx, 2*lull); err != nil {
		return err
	}
	resident, err := t.agentMemory()
	if err == nil {
		t.record(memory, resident)
	}
	return err
}
