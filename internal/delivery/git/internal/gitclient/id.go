package gitclient

import "regexp"

var objectID = regexp.MustCompile(`^[0-9a-f]{7,40}$`)

// IsID reports whether s has the form of an object id, full or abbreviated.
func IsID(s string) bool { return objectID.MatchString(s) }

// IsFullID reports whether s has the form of an object id that is not abbreviated.
func IsFullID(s string) bool { return len(s) == 40 && IsID(s) }
