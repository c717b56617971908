package kube

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/undecodable"
)

// maxQuoted is how many characters of a field's path or of its error are kept, since both quote the object.
const maxQuoted = 200

// members are the fields of a JSON object.
type members map[string]jsontext.Value

// decodeObject decodes one object. If some value does not fit T, the object is
// read without the field of its metadata, spec or status that holds the value,
// and is marked. So one writer's bad value never hides an object or fails a list.
func decodeObject[T Object](data []byte) (T, error) {
	var whole T
	if Unmarshal(data, &whole) == nil {
		return whole, nil
	}
	return salvage[T](data)
}

// salvage tries each field alone, so its cost follows the object's size however many values are bad.
func salvage[T Object](data []byte) (obj T, err error) {
	var object members
	if err := Unmarshal(data, &object); err != nil {
		return obj, err
	}
	var worst *undecodable.Field
	fits := func(name string, value jsontext.Value) bool {
		// Some types refuse an object that has no kind.
		probe := members{"apiVersion": object["apiVersion"], "kind": object["kind"], name: value}
		err := Unmarshal(probe.encode(), new(T))
		if err != nil && (worst == nil || worst.Reported()) {
			if field := fieldOf(name, err); worst == nil || !field.Reported() {
				worst = field
			}
		}
		return err == nil
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		var section members
		if !slices.Contains([]string{"metadata", "spec", "status"}, name) || Unmarshal(object[name], &section) != nil {
			if !fits(name, object[name]) {
				delete(object, name)
			}
			continue
		}
		for _, field := range slices.Sorted(maps.Keys(section)) {
			if !fits(name, members{field: section[field]}.encode()) {
				delete(section, field)
			}
		}
		object[name] = section.encode()
	}
	if err := Unmarshal(object.encode(), &obj); err != nil {
		return obj, err
	}
	if marked, ok := any(obj).(undecodable.Marked); ok && worst != nil {
		undecodable.Mark(marked, worst)
	}
	return obj, nil
}

func (m members) encode() jsontext.Value {
	data, _ := json.Marshal(m, lenient) // each value has been parsed before
	return data
}

// fieldOf names the value that err is about, which is somewhere in the top-level field section.
func fieldOf(section string, err error) *undecodable.Field {
	path := section
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		if tokens := slices.Collect(semantic.JSONPointer.Tokens()); len(tokens) > 0 {
			path = strings.Join(tokens, ".")
		}
		if err = semantic.Err; err == nil {
			err = fmt.Errorf("it is not of the type %s", semantic.GoType)
		}
	}
	return &undecodable.Field{Path: fmt.Sprintf("%.*s", maxQuoted, path), Cause: fmt.Sprintf("%.*s", maxQuoted, err)}
}

// page is one answer to a list request.
type page[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// decodePage reads a page in one pass, and takes its objects one by one only if that fails.
func decodePage[T Object](data []byte) (page[T], error) {
	var whole page[T]
	if Unmarshal(data, &whole) == nil {
		return whole, nil
	}
	var raw page[jsontext.Value]
	if err := Unmarshal(data, &raw); err != nil {
		return page[T]{}, err
	}
	salvaged := page[T]{Metadata: raw.Metadata}
	for _, item := range raw.Items {
		obj, err := decodeObject[T](item)
		if err != nil {
			return page[T]{}, err
		}
		salvaged.Items = append(salvaged.Items, obj)
	}
	return salvaged, nil
}
