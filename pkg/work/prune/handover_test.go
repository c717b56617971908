package prune

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spokelet/spokelet/pkg/work/desired"
	"github.com/spokelet/spokelet/pkg/work/fields"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/live"
)

func TestCheckHandover(t *testing.T) {
	own, newer, other := &desired.Work{Inventory: "old"}, &desired.Work{Inventory: "old"}, &desired.Work{Inventory: "new"}
	whole := fields.Owner{Manager: "new", Applied: true, Fields: "all"}
	in := func(state desired.State) desired.Progress { return desired.Progress{State: state} }
	enforcing := desired.Progress{State: desired.Applied, Enforced: whole}
	listed := []inventory.Listing{{Inventory: "new"}}
	for name, c := range map[string]struct {
		work     *desired.Work
		progress desired.Progress
		facts    handoverFacts
		want     handover
	}{
		"this work only reads it":        {own, in(desired.ReadOnly), handoverFacts{}, noSuccessor},
		"this work declares it again":    {newer, in(desired.Applied), handoverFacts{}, awaitingApply},
		"not tried yet":                  {other, in(desired.Pending), handoverFacts{stays: true}, awaitingApply},
		"only read by the other":         {other, in(desired.ReadOnly), handoverFacts{}, noSuccessor},
		"complete in the other":          {other, in(desired.Complete), handoverFacts{}, noSuccessor},
		"failed before it was listed":    {other, in(desired.Failed), handoverFacts{}, awaitingApply},
		"the same, but it stays anyway":  {other, in(desired.Failed), handoverFacts{stays: true}, handedOver},
		"failed after it was listed":     {other, in(desired.Failed), handoverFacts{listings: listed}, handedOver},
		"interrupted":                    {other, in(desired.Interrupted), handoverFacts{listings: listed}, awaitingApply},
		"created only":                   {other, in(desired.Applied), handoverFacts{listings: listed}, handedOver},
		"the other owns its fields":      {other, enforcing, handoverFacts{listings: listed, owners: []fields.Owner{whole}}, handedOverWhole},
		"the other has lost fields":      {other, enforcing, handoverFacts{listings: listed}, awaitingRepair},
		"and has not got them back soon": {other, enforcing, handoverFacts{listings: listed, awaitedRepair: repairTimeout}, handedOver},
	} {
		c.facts.inventory, c.facts.revision = own.Inventory, own
		c.facts.declarations = []desired.Declaration{{Work: c.work, Progress: c.progress}}
		got, awaited := checkHandover(c.facts)
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.want == awaitingRepair, awaited == other.Inventory, name)
	}
}

func TestRechecksSlowDown(t *testing.T) {
	assert.Equal(t, minRecheck, recheckAfter(0))
	assert.Equal(t, time.Second, recheckAfter(4*time.Second))
	assert.Equal(t, live.MaxRetryDelay, recheckAfter(time.Hour))
}
