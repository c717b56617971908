package ignore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/work/rules/jsonpath"
)

const maxPaths = 10_000

func tooManyPaths() error {
	return fmt.Errorf("selects more than %d fields; select their parent instead", maxPaths)
}

// Resolve returns, sorted and without repeats, the paths that exist in
// manifest and that field selects. An expression that matches nothing is no
// error; one that is malformed, or selects the object's identity, is. Errors
// quote the expression and hold no value of manifest, which is not changed.
//
// A jq expression has one second, and only the part of the language that
// selects: see checkQuery.
func Resolve(ctx context.Context, manifest map[string]any, field workv1.IgnoreField) ([]Path, error) {
	forms := []struct {
		name        string
		expressions []string
		resolve     func(map[string]any, string) ([]Path, error)
	}{
		{"jsonPaths", field.JSONPaths, resolveJSONPath},
		{"jsonPointers", field.JSONPointers, resolvePointer},
		{"jqPathExpressions", field.JQPathExpressions, func(m map[string]any, expr string) ([]Path, error) {
			return resolveJQ(ctx, m, expr)
		}},
	}
	var all []Path
	for _, form := range forms {
		for _, expr := range form.expressions {
			paths, err := form.resolve(manifest, expr)
			if err == nil {
				all, err = merge(all, paths)
			}
			if err != nil {
				return nil, fmt.Errorf("ignoreFields %s: %.200q %w", form.name, expr, err)
			}
		}
	}
	return all, nil
}

func merge(all, paths []Path) ([]Path, error) {
	if i := slices.IndexFunc(paths, identifiesObject); i >= 0 {
		return nil, fmt.Errorf("selects %s, which identifies the object and cannot be ignored", paths[i])
	}
	all = append(all, paths...)
	slices.SortFunc(all, comparePaths)
	if all = slices.CompactFunc(all, slices.Equal); len(all) > maxPaths {
		return nil, tooManyPaths()
	}
	return all, nil
}

// identifiesObject reports whether p is, or holds, a field that names the object.
func identifiesObject(p Path) bool {
	return Path{key("apiVersion")}.HasPrefix(p) ||
		Path{key("kind")}.HasPrefix(p) ||
		Path{key("metadata"), key("name")}.HasPrefix(p) ||
		Path{key("metadata"), key("namespace")}.HasPrefix(p)
}

func resolveJSONPath(manifest map[string]any, expr string) ([]Path, error) {
	matches, err := jsonpath.Find(manifest, expr)
	if err != nil {
		return nil, err
	}
	if len(matches) > maxPaths {
		return nil, tooManyPaths()
	}
	paths := make([]Path, len(matches))
	for i, match := range matches {
		paths[i] = match.Steps()
	}
	return paths, nil
}

// resolvePointer follows RFC 6901. As in OCM, a negative index counts from the
// end of its list.
func resolvePointer(manifest map[string]any, pointer string) ([]Path, error) {
	tokens := strings.Split(pointer, "/")
	if tokens[0] != "" {
		return nil, errors.New("must start with a slash, as in /spec/replicas")
	}
	if strings.Count(pointer, "~") != strings.Count(pointer, "~0")+strings.Count(pointer, "~1") {
		return nil, errors.New("has a bad escape; write ~0 for a tilde and ~1 for a slash")
	}
	var (
		path  Path
		node  any = manifest
		found bool
	)
	for _, token := range tokens[1:] {
		step := key(strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~"))
		if list, ok := node.([]any); ok {
			if index, err := strconv.Atoi(token); err == nil {
				step = Step{Index: fromEnd(index, len(list))}
			}
		}
		if node, found = lookup(node, step); !found {
			return nil, nil
		}
		path = append(path, step)
	}
	return []Path{path}, nil
}

func fromEnd(index, length int) int {
	if index < 0 {
		return index + length
	}
	return index
}
