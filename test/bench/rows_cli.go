package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// cliDelivery is a series through `spokectl apply --wait`, each sample followed by `spokectl get works`.
func cliDelivery(s series, name, what string) step {
	apply := row{id: "cli.apply." + name, title: "`spokectl apply --wait`: " + what, unit: seconds}
	get := row{id: "cli.get." + name, title: "`spokectl get works NAME`: " + what, unit: seconds}
	return step{group: groupUntuned, floor: true, rows: []row{apply, get}, run: func(ctx context.Context, t *trial) error {
		file := filepath.Join(t.dir, "manifests.json")
		return s.play(ctx, t, apply, func(b *batch) (time.Duration, error) {
			w := b.works[0]
			if err := os.WriteFile(
				file,
				encode(fields{"apiVersion": "v1", "kind": "List", "items": w.manifests}),
				0o600,
			); err != nil {
				return 0, err
			}
			started := time.Now()
			if _, err := t.spokectl(ctx, t.hub, "apply", w.name, "-f", file, "--cluster", clusterName, "--wait"); err != nil {
				return 0, err
			}
			took := time.Since(started)
			// The benchmark must see the work too, or it would take it for gone later.
			if err := t.awaitDelivered(ctx, b); err != nil {
				return 0, err
			}
			if err := pause(ctx, s.gap); err != nil {
				return 0, err
			}
			return took, t.timeGet(ctx, get, b, w.name)
		})
	}}
}

func cliList(o *options) step {
	get := row{id: "cli.get.burst", title: english.Sprintf("`spokectl get works`: %d works", o.works), unit: seconds}
	return step{group: groupUntuned, floor: true, rows: []row{get}, run: func(ctx context.Context, t *trial) error {
		if err := t.needBurst(ctx, t.works); err != nil {
			return err
		}
		_, err := t.measure(ctx, get.id+" x3", 0, func() error {
			for range 3 {
				if err := t.timeGet(ctx, get, t.burst); err != nil {
					return err
				}
			}
			return nil
		})
		return err
	}}
}

// timeGet fails unless the CLI lists exactly a batch's works, as Applied and Available.
func (t *trial) timeGet(ctx context.Context, r row, b *batch, names ...string) error {
	started := time.Now()
	table, err := t.spokectl(ctx, t.hub, append([]string{"get", "works", "--cluster", clusterName}, names...)...)
	if err != nil {
		return err
	}
	took := time.Since(started)

	delivered := map[string]bool{}
	for line := range strings.Lines(table) {
		if cells := strings.Fields(line); len(cells) > 3 && cells[2] == "True" && cells[3] == "True" {
			delivered[cells[1]] = true
		}
	}
	if len(delivered) != len(b.works) || slices.ContainsFunc(b.works, func(w work) bool { return !delivered[w.name] }) {
		return fmt.Errorf("MISMATCH: spokectl does not list the %d works of %s as delivered:\n%.1000s", len(b.works), b.name,
			table)
	}
	t.record(r, took.Seconds())
	return nil
}
