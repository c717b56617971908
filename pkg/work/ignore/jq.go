package ignore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/itchyny/gojq"
)

const (
	jqTimeout   = time.Second
	maxJQLength = 1024
)

func resolveJQ(ctx context.Context, manifest map[string]any, expr string) ([]Path, error) {
	code, err := compileJQ(expr)
	if err != nil {
		return nil, err
	}
	input := jqValue(manifest)
	limited, cancel := context.WithTimeout(ctx, jqTimeout)
	defer cancel()

	var paths []Path
	results := code.RunWithContext(limited, input)
	for {
		result, more := results.Next()
		steps, isPath := result.([]any)
		switch {
		case !more:
			return paths, nil
		case ctx.Err() != nil:
			return nil, fmt.Errorf("was interrupted: %w", ctx.Err())
		case limited.Err() != nil:
			return nil, fmt.Errorf("ran longer than %s; simplify it", jqTimeout)
		case !isPath:
			// jq's own errors quote the values they met.
			return nil, errors.New(
				"does not give paths, or met a value of the wrong type; put ? after a step that may not apply")
		}
		if paths = append(paths, locate(manifest, steps)...); len(paths) > maxPaths {
			return nil, tooManyPaths()
		}
	}
}

func compileJQ(expr string) (*gojq.Code, error) {
	if len(expr) > maxJQLength {
		return nil, fmt.Errorf("is longer than %d bytes", maxJQLength)
	}
	query, err := gojq.Parse(expr)
	if err != nil {
		return nil, fmt.Errorf("is not valid jq: %w", err)
	}
	if err := checkQuery(query); err != nil {
		return nil, err
	}
	code, err := gojq.Compile(&gojq.Query{Term: &gojq.Term{
		Type: gojq.TermTypeFunc,
		Func: &gojq.Func{Name: "path", Args: []*gojq.Query{query}},
	}})
	if err != nil {
		return nil, fmt.Errorf("is not valid jq: %w", err)
	}
	return code, nil
}

// jqValue copies value with int in place of int64, which gojq does not know.
func jqValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, field := range value {
			fields[name] = jqValue(field)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = jqValue(item)
		}
		return items
	case int64:
		return int(value)
	}
	return value
}

// locate returns the existing paths that one of jq's stands for. Its steps are
// keys, indexes and slices; a slice narrows the list for the step after it.
func locate(node any, steps []any) []Path {
	var (
		path   Path
		sliced bool
		offset int // of the slice, in the whole list
	)
	for _, s := range steps {
		list, isList := node.([]any)
		var step Step
		switch s := s.(type) {
		case string:
			step = key(s)
		case map[string]any:
			if !isList {
				return nil
			}
			start := max(0, min(jqIndex(s["start"], 0, len(list), math.Floor), len(list)))
			end := max(start, min(jqIndex(s["end"], len(list), len(list), math.Ceil), len(list)))
			node, sliced, offset = list[start:end], true, offset+start
			continue
		default:
			if !isList {
				return nil
			}
			step = Step{Index: jqIndex(s, len(list), len(list), math.Trunc)}
		}
		var found bool
		if node, found = lookup(node, step); !found {
			return nil
		}
		step.Index += offset
		path, sliced, offset = append(path, step), false, 0
	}
	if !sliced {
		return []Path{path}
	}
	items, _ := node.([]any)
	paths := make([]Path, len(items))
	for i := range items {
		paths[i] = append(slices.Clip(path), Step{Index: offset + i})
	}
	return paths
}

// jqIndex returns the position that value means in a list, or else otherwise.
func jqIndex(value any, otherwise, length int, round func(float64) float64) int {
	switch n := value.(type) {
	case int:
		return fromEnd(n, length)
	case float64:
		return fromEnd(int(round(n)), length)
	}
	return otherwise
}
