// Package rules evaluates a ManifestWork's feedback and condition rules
// against an object that is already in hand. Its results always fit the hub's
// schema, and its functions are safe for concurrent use.
package rules

import (
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/work/rules/jsonpath"
)

const maxValueBytes = 1024

// Feedback returns the values that rules ask for, in their order, and one
// joined error for those that could not be read. A missing or null value is
// left out. Of several paths with one name, the first counts. Errors hold no
// value of obj.
func Feedback(obj *unstructured.Unstructured, rules []workv1.FeedbackRule) ([]workv1.FeedbackValue, error) {
	var (
		values []workv1.FeedbackValue
		errs   []error
		named  = map[string]string{} // name to path
	)
	version := obj.GroupVersionKind().Version
	for _, rule := range rules {
		paths, err := feedbackPaths(obj, rule)
		errs = append(errs, err)
		for _, path := range paths {
			if path.Version != "" && path.Version != version {
				errs = append(errs,
					fmt.Errorf("feedback value %q is for version %q, but the object has version %q", path.Name, path.Version, version))
				continue
			}
			if first, taken := named[path.Name]; taken {
				if first != path.Path {
					errs = append(errs, fmt.Errorf("feedback value %q is defined twice with different paths; rename one", path.Name))
				}
				continue
			}
			named[path.Name] = path.Path

			value, err := readValue(obj, path.Path)
			if err != nil {
				errs = append(errs, fmt.Errorf("feedback value %q: path %.200q %w", path.Name, path.Path, err))
			} else if value != nil {
				values = append(values, workv1.FeedbackValue{Name: path.Name, Value: *value})
			}
		}
	}
	return values, errors.Join(errs...)
}

func feedbackPaths(obj *unstructured.Unstructured, rule workv1.FeedbackRule) ([]workv1.JsonPath, error) {
	switch rule.Type {
	case workv1.JSONPathsType:
		return rule.JsonPaths, nil
	case workv1.WellKnownStatusType:
		return wellKnownStatus(obj)
	}
	return nil, fmt.Errorf("unknown feedback rule type %q; use WellKnownStatus or JSONPaths", rule.Type)
}

// readValue returns nil when path selects nothing.
func readValue(obj *unstructured.Unstructured, path string) (*workv1.FieldValue, error) {
	matches, err := jsonpath.Find(obj.Object, path)
	if err != nil || len(matches) == 0 {
		return nil, err
	}
	if len(matches) == 1 {
		switch value := matches[0].Value.(type) {
		case nil:
			return nil, nil
		case int64:
			return &workv1.FieldValue{Type: workv1.Integer, Integer: &value}, nil
		case bool:
			return &workv1.FieldValue{Type: workv1.Boolean, Boolean: &value}, nil
		case string:
			return &workv1.FieldValue{Type: workv1.String, String: &value}, checkSize(len(value))
		}
	}
	raw, err := rawJSON(matches)
	return &workv1.FieldValue{Type: workv1.JsonRaw, JsonRaw: &raw}, err
}

// rawJSON encodes one match as itself and several as a list. It goes match by
// match, because together they can be many times the size of the object.
func rawJSON(matches []*jsonpath.Match) (string, error) {
	var raw string
	for i, match := range matches {
		item, err := json.Marshal(match.Value)
		if err != nil {
			return "", errors.New("selects a value that is not JSON")
		}
		if i > 0 {
			raw += ","
		}
		if raw += string(item); len(raw) > maxValueBytes {
			break
		}
	}
	if len(matches) > 1 {
		raw = "[" + raw + "]"
	}
	return raw, checkSize(len(raw))
}

func checkSize(bytes int) error {
	if bytes > maxValueBytes {
		return fmt.Errorf("selects more than %d bytes; select a smaller part", maxValueBytes)
	}
	return nil
}
