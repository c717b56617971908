// Package funcs has template functions that give the same results each time.
package funcs

import (
	"maps"
	"slices"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

var stock = sync.OnceValue(sprig.TxtFuncMap)

// Pure returns the functions that depend on nothing but their arguments.
func Pure() template.FuncMap {
	pure := sprig.HermeticTxtFuncMap()
	for name := range new(Dice).Funcs() {
		delete(pure, name)
	}
	delete(pure, "ago")
	maps.Copy(pure, ordered)
	return pure
}

// ordered stands in for the functions that go through a map in any order.
var ordered = template.FuncMap{
	"keys": func(dictionaries ...map[string]any) []string {
		keys := []string{}
		for _, dictionary := range dictionaries {
			keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
		}
		return keys
	},
	"values": func(dictionary map[string]any) []any {
		values := []any{}
		for _, key := range slices.Sorted(maps.Keys(dictionary)) {
			values = append(values, dictionary[key])
		}
		return values
	},
}
