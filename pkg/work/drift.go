package work

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/work/fields"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

const (
	// freeRepairs are made at once. More, each within calm of the last, are a fight.
	freeRepairs = 5
	calm        = time.Minute
	// In a fight, the wait before a repair doubles from firstTruce to maxTruce.
	firstTruce = 5 * time.Second
	maxTruce   = 10 * time.Minute
)

// cause is what has happened to an object.
type cause struct {
	// field is "" for a deletion, and manager "" where the cluster does not record one.
	field, manager string
	// more counts the other fields that differ.
	more int
}

var (
	deleted  = &cause{}
	unmarked = &cause{field: ".metadata.annotations or .metadata.labels (the work's marks)"}
)

func (c *cause) String() string {
	more := ""
	if c.more > 0 {
		more = fmt.Sprintf(" and %d more", c.more)
	}
	switch {
	case c.field == "":
		return "the object was deleted"
	case c.manager == "":
		return "field " + c.field + more + " was removed"
	}
	return fmt.Sprintf("field %s%s was changed by %q", c.field, more, c.manager)
}

// drift is an object's recent history of departing from its manifest.
type drift struct {
	// cause is the latest; open says that it stands unrepaired.
	cause *cause
	open  bool
	// repairs counts those in a row without calm between them.
	repairs    int
	lastRepair time.Time
	// rivals are the other works that held the object at the last repair.
	rivals []string
}

func (d *drift) contested() bool {
	return d != nil && (d.repairs > freeRepairs || d.repairs == freeRepairs && d.open)
}

// wait returns how much longer the next repair must wait.
func (d *drift) wait(now time.Time) time.Duration {
	if d.repairs < freeRepairs {
		return 0
	}
	truce := min(firstTruce<<min(d.repairs-freeRepairs, 16), maxTruce)
	return d.lastRepair.Add(truce).Sub(now)
}

// findDrift returns nil for an object that has every field that it should.
func (r *run) findDrift(ctx context.Context, it *item) (*cause, error) {
	manager := it.applyOptions().FieldManager
	owned := it.live.fieldsOf(manager)
	known := it.applied == it.digest && it.fieldsKnown
	if it.is(workv1.UpdateStrategyTypeCreateOnly) || known && owned == it.fields {
		return nil, nil //nolint:nilnil // no drift
	}
	m, err := r.declared(it)
	if err != nil {
		return nil, err
	}
	lost, unsure := fields.Lost(m, it.live.owners, manager, nil)
	if unsure && stageOf(it.GroupKind()) == stageCustom { // built-in kinds have schemas
		live, _, err := r.fetch(ctx, it)
		if err != nil {
			return nil, err
		}
		lost, _ = fields.Lost(m, it.live.owners, manager, live.Object)
	}
	var excused []ignore.Path
	if it.ignored != nil {
		excused = slices.Concat(it.ignored.present, it.ignored.changed)
	}
	if known && it.fields != "" {
		// What the server did not record even right after the write, it never will.
		untracked, _ := fields.Lost(m, []fields.Owner{{Manager: manager, Applied: true, Fields: it.fields}}, manager, nil)
		for _, loss := range untracked {
			excused = append(excused, loss.Path)
		}
	}
	lost = slices.DeleteFunc(lost, func(loss fields.Loss) bool { return slices.ContainsFunc(excused, loss.Path.HasPrefix) })
	if len(lost) == 0 {
		if !known {
			it.fields, it.fieldsKnown = owned, true
		}
		return nil, nil //nolint:nilnil // no drift
	}
	first := lost[max(0, slices.IndexFunc(lost, func(loss fields.Loss) bool { return loss.Manager != "" }))]
	return &cause{field: first.Path.String(), manager: first.Manager, more: len(lost) - 1}, nil
}

// mayRepair records drift, or with nil its absence, and says whether to write now.
func (r *run) mayRepair(it *item, c *cause) bool {
	d, now := it.drift, time.Now()
	if d != nil && !d.open && now.Sub(d.lastRepair) >= calm {
		d, it.drift = nil, nil
	}
	if c == nil {
		if d != nil {
			d.open = false
			r.after(calm - now.Sub(d.lastRepair))
		}
		return false
	}
	if d == nil {
		d = &drift{}
		it.drift = d
	}
	if len(r.rivals(it)) < len(d.rivals) {
		d.repairs = 0 // the other side has left
	}
	wait := d.wait(now)
	if !d.open || *d.cause != *c {
		d.cause, d.open = c, true
		r.recordDrift(it, c, wait)
	}
	if wait > 0 && !it.reportOnly() {
		r.after(wait)
	}
	return wait <= 0 && !it.reportOnly()
}

// wrote notes that the object has been given its manifest.
func (r *run) wrote(it *item) {
	it.fieldsKnown = true
	if d := it.drift; d != nil && d.open {
		d.open, d.lastRepair, d.rivals = false, time.Now(), r.rivals(it)
		d.repairs++
		r.after(calm)
	}
}

// rivals names the other works that declare the object.
func (r *run) rivals(it *item) []string {
	var names []string
	for _, c := range r.desires.claimsOn(*it.api, it.id) {
		if c.of.key != r.key && !c.readOnly.Load() {
			names = append(names, c.of.name)
		}
	}
	return names
}

func (r *run) recordDrift(it *item, c *cause, wait time.Duration) {
	action := "repair"
	if it.reportOnly() {
		action = "report"
	} else if wait > 0 {
		action = "back_off"
	}
	countDrift(r.name, it, c, action)
	r.log.Info("drift", zap.String("work", r.name), zap.Stringer("object", it.id), zap.String("field", c.field),
		zap.String("manager", c.manager), zap.String("action", action))
	message := fmt.Sprintf("%s of work %s: %s (action: %s)", it.id, r.name, c, action)
	r.events.onObject(it, "Drift", message)
	r.events.onWork(r.work, "Drift", message)
}

// describe gives the reason and message of the Drifted condition, if it is due.
func (d *drift) describe(reportOnly bool) (reason, message string) {
	switch {
	case d != nil && d.open && reportOnly:
		return "ReportOnly", "Not repaired, as the drift annotation asks: " + d.cause.String() + "."
	case d.contested():
		rivals := ""
		if len(d.rivals) > 0 {
			rivals = " It is also declared by work " + strings.Join(d.rivals, ", ") + "."
		}
		return "Contested", fmt.Sprintf("Repairs are backing off, because this keeps happening: %s.%s Stop the other side, or drop %s from the manifest.",
			d.cause, rivals, cmp.Or(d.cause.field, "the object"))
	}
	return "", ""
}
