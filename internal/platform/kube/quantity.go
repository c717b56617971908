package kube

import (
	"errors"
	"reflect"
	"regexp"
	"sync"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Parsing or adding a quantity takes time and memory that grow with the value
// of its exponent, and with the square of its length. No real one comes near these limits.
const maxQuantityLength = 64

var (
	largeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}`)

	withBoundedQuantities = json.JoinOptions(lenient, json.WithUnmarshalers(json.UnmarshalFunc(
		func(data []byte, quantity *resource.Quantity) error {
			if len(data) > maxQuantityLength || largeExponent.Match(data) {
				return errors.New("the quantity is too long, or its exponent is too large")
			}
			return quantity.UnmarshalJSON(data)
		})))

	optionsByType sync.Map
)

// optionsFor bounds quantities only in types that have some, because a custom unmarshaler slows down every field.
func optionsFor(t reflect.Type) json.Options {
	if known, ok := optionsByType.Load(t); ok {
		return known.(json.Options)
	}
	options := lenient
	if hasQuantity(t, map[reflect.Type]bool{}) {
		options = withBoundedQuantities
	}
	optionsByType.Store(t, options)
	return options
}

func hasQuantity(t reflect.Type, visited map[reflect.Type]bool) bool {
	if t == nil || visited[t] {
		return false
	}
	visited[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return hasQuantity(t.Elem(), visited)
	case reflect.Struct:
		for field := range t.Fields() {
			if hasQuantity(field.Type, visited) {
				return true
			}
		}
	default:
	}
	return t == reflect.TypeFor[resource.Quantity]()
}
