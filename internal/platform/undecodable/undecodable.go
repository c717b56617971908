// Package undecodable marks an object that was read without one of its fields.
//
// An API server accepts values that Go's types refuse, such as a time with a
// lower-case "t". The client in internal/platform/kube leaves such a field out, delivers
// the rest of the object, and marks it. Whoever acts on a spec must check
// Spec first, because a field that was left out looks as if it was never set.
package undecodable

import (
	"strings"
)

// The mark is kept in metadata.selfLink. Every object has that field, copies
// keep it, and an API server never stores it. So nobody can forge a mark, and
// writing a marked object back cannot make the mark last.
const (
	prefix    = "undecodable:"
	separator = " cannot be decoded: "
)

// Field is a value that could not be decoded. It quotes what a cluster wrote,
// so escape it for wherever it is shown.
type Field struct {
	// Path names the value, as in status.capacity.cpu.
	Path  string
	Cause string
}

func (f *Field) Error() string { return f.Path + separator + f.Cause }

// Reported says that the field only reports on the object, and so has no part in what the object asks for.
func (f *Field) Reported() bool {
	return strings.HasPrefix(f.Path+".", "status.") || strings.HasPrefix(f.Path+".", "metadata.managedFields.")
}

// Marked is an object that can carry a mark, as all with Kubernetes' ObjectMeta can.
type Marked interface {
	GetSelfLink() string
	SetSelfLink(string)
}

// Mark records that obj was read without field.
func Mark(obj Marked, field *Field) { obj.SetSelfLink(prefix + field.Error()) }

// Unmark is for a writer that means to replace whatever obj was read without.
func Unmark(obj Marked) { obj.SetSelfLink("") }

// Of returns a field that obj was read without, or nil if obj is whole. Of
// several such fields, it prefers one that is not Reported.
func Of(obj Marked) *Field {
	text, marked := strings.CutPrefix(obj.GetSelfLink(), prefix)
	if !marked {
		return nil
	}
	path, cause, _ := strings.Cut(text, separator)
	return &Field{Path: path, Cause: cause}
}

// Spec returns an error if obj was read without some of what it asks for. Such
// an object exists, but must be neither acted on nor written back.
func Spec(obj Marked) error {
	if field := Of(obj); field != nil && !field.Reported() {
		return field
	}
	return nil
}
