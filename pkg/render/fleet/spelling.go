package fleet

import (
	"reflect"
	"strings"
)

// meantBy returns the field of a struct that key misses by one slip of the hand, or "".
func meantBy(key string, in reflect.Type) string {
	typed := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
	for _, field := range reflect.VisibleFields(in) {
		if field.IsExported() && !field.Anonymous && oneSlip(typed, strings.ToLower(field.Name)) {
			return camel(field.Name)
		}
	}
	return ""
}

// oneSlip reports whether a and b differ by at most one letter, or by two that changed places.
func oneSlip(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}

// camel spells a field as its key: Helm, YAML and JSONPointers as helm, yaml and jsonPointers.
func camel(name string) string {
	rest := strings.TrimLeft(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	n := len(name) - len(rest)
	if n > 1 && rest != "" {
		n--
	}
	return strings.ToLower(name[:n]) + name[n:]
}
