// Package drift decides whether an object has departed from its manifest, and
// when to repair it. It makes no request, and is given the time.
//
// Drift is read from managedFields alone: whoever changes a field takes it from
// the field manager that applied it. No value is compared, so defaults and
// injected fields never count. Repairs back off when someone keeps undoing them.
package drift

import (
	"fmt"
	"slices"

	"github.com/spokelet/spokelet/pkg/work/fields"
	"github.com/spokelet/spokelet/pkg/work/ignore"
)

// Cause is what has happened to an object.
type Cause struct {
	// Field is the first field that differs. It is empty if the object was deleted.
	Field string
	// Manager has changed the field. It is empty if the field was removed, of which Kubernetes keeps no record.
	Manager string
	// More counts the other fields that differ.
	More int
}

// The causes that concern no declared field.
var (
	Deleted       = &Cause{}
	MarkerRemoved = &Cause{Field: ".metadata.annotations or .metadata.labels (the work's marks)"}
)

func (c *Cause) String() string {
	more := ""
	if c.More > 0 {
		more = fmt.Sprintf(" and %d more", c.More)
	}
	switch {
	case c.Field == "":
		return "the object was deleted"
	case c.Manager == "":
		return "field " + c.Field + more + " was removed"
	}
	return fmt.Sprintf("field %s%s was changed by %q", c.Field, more, c.Manager)
}

// Comparison is a manifest, and what is known of its object.
type Comparison struct {
	Manifest map[string]any
	// Manager is the work's field manager, and Owners are the object's managedFields.
	Manager string
	Owners  []fields.Owner
	// Baseline is what Manager owned right after it last applied this manifest, or "" if that is unknown.
	Baseline string
	// Ignored are the fields that the work leaves to the cluster.
	Ignored []ignore.Path
	// Content is the object itself. It is nil unless an earlier Find has asked for it.
	Content map[string]any
}

// Find returns nil if the object has every field that the manifest declares.
// needsContent says that managedFields may not tell, if the kind has no schema.
func Find(c Comparison) (cause *Cause, needsContent bool) {
	lost, needsContent := fields.Lost(c.Manifest, c.Owners, c.Manager, c.Content)
	excused := slices.Clone(c.Ignored)
	if c.Baseline != "" {
		// A field that the API server did not record even right after the write will never have an owner.
		baseline := []fields.Owner{{Manager: c.Manager, Applied: true, Fields: c.Baseline}}
		untracked, _ := fields.Lost(c.Manifest, baseline, c.Manager, nil)
		for _, loss := range untracked {
			excused = append(excused, loss.Path)
		}
	}
	lost = slices.DeleteFunc(lost,
		func(loss fields.Loss) bool { return slices.ContainsFunc(excused, loss.Path.HasPrefix) })
	if len(lost) == 0 {
		return nil, needsContent
	}
	// A field with a known manager tells the user more.
	first := lost[max(0, slices.IndexFunc(lost, func(loss fields.Loss) bool { return loss.Manager != "" }))]
	return &Cause{Field: first.Path.String(), Manager: first.Manager, More: len(lost) - 1}, needsContent
}
