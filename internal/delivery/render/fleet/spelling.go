package fleet

import (
	"reflect"
	"strings"

	"github.com/spokelet/spokelet/internal/delivery/render/slip"
)

// meantBy returns the field of a struct that key misses by one slip of the hand, or "".
func meantBy(key string, in reflect.Type) string {
	typed := strings.NewReplacer("_", "", "-", "").Replace(key)
	for _, field := range reflect.VisibleFields(in) {
		if field.IsExported() && !field.Anonymous && slip.Near(typed, field.Name) {
			return camel(field.Name)
		}
	}
	return ""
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
