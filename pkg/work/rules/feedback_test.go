package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	workv1 "open-cluster-management.io/api/work/v1"
)

// object builds an object of a kind such as "v1 Pod" from its other fields.
func object(t *testing.T, kind, fields string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, json.Unmarshal([]byte(fields), &obj.Object))
	obj.Object["apiVersion"], obj.Object["kind"], _ = strings.Cut(kind, " ")
	return obj
}

func describe(values []workv1.FeedbackValue) []string {
	var lines []string
	for _, v := range values {
		var value any
		switch v.Value.Type {
		case workv1.Integer:
			value = *v.Value.Integer
		case workv1.Boolean:
			value = *v.Value.Boolean
		case workv1.String:
			value = *v.Value.String
		case workv1.JsonRaw:
			value = *v.Value.JsonRaw
		}
		lines = append(lines, fmt.Sprintf("%s %s %v", v.Name, v.Value.Type, value))
	}
	return lines
}

func pathRule(paths ...workv1.JsonPath) []workv1.FeedbackRule {
	return []workv1.FeedbackRule{{Type: workv1.JSONPathsType, JsonPaths: paths}}
}

func TestWellKnownStatus(t *testing.T) {
	const status = `{"status": {"replicas": 3, "readyReplicas": 2, "availableReplicas": 1, "succeeded": 4, "phase": "Running",
		"numberReady": 5, "desiredNumberScheduled": 7, "numberAvailable": 0,
		"conditions": [{"type": "Ready", "status": "False"}, {"type": "Complete", "status": "True"}]}}`
	rules := []workv1.FeedbackRule{{Type: workv1.WellKnownStatusType}}
	for kind, want := range map[string][]string{
		"apps/v1 Deployment": {"ReadyReplicas Integer 2", "Replicas Integer 3", "AvailableReplicas Integer 1"},
		"apps/v1 DaemonSet":  {"NumberReady Integer 5", "DesiredNumberScheduled Integer 7", "NumberAvailable Integer 0"},
		"batch/v1 Job":       {"JobComplete String True", "JobSucceeded Integer 4"},
		"v1 Pod":             {"PodReady String False", "PodPhase String Running"},
	} {
		values, err := Feedback(object(t, kind, status), rules)
		require.NoError(t, err)
		require.Equal(t, want, describe(values))

		values, err = Feedback(object(t, kind, `{}`), rules)
		require.NoError(t, err)
		require.Empty(t, values)
	}
	_, err := Feedback(object(t, "example.com/v1 Deployment", status), rules)
	require.ErrorContains(t, err, "use a JSONPaths rule for example.com/v1 Deployment")
}

func TestFeedbackTypes(t *testing.T) {
	obj := object(t, "v1 Thing",
		`{"i": 9007199254740993, "s": "", "b": false, "f": 1.5, "none": null, "l": [1, "a"], "m": {"z": 1, "a": 2}}`)
	for path, want := range map[string][]string{
		".i":       {"v Integer 9007199254740993"},
		".s":       {"v String "},
		".b":       {"v Boolean false"},
		".f":       {"v JsonRaw 1.5"},
		".l":       {`v JsonRaw [1,"a"]`},
		".l[*]":    {`v JsonRaw [1,"a"]`},
		".m":       {`v JsonRaw {"a":2,"z":1}`},
		".m.*":     {`v JsonRaw [2,1]`},
		".none":    nil,
		".missing": nil,
		".l[5]":    nil,
	} {
		values, err := Feedback(obj, pathRule(workv1.JsonPath{Name: "v", Path: path, Version: "v1"}))
		require.NoError(t, err, path)
		require.Equal(t, want, describe(values), path)
	}
}

func TestFeedbackSizeLimit(t *testing.T) {
	for path, overhead := range map[string]int{".l[0]": 0, ".l": len(`["",1]`), ".l[*]": len(`["",1]`)} {
		read := func(size int) ([]workv1.FeedbackValue, error) {
			obj := object(t, "v1 Secret", fmt.Sprintf(`{"l": [%q, 1]}`, strings.Repeat("x", size-overhead)))
			return Feedback(obj, pathRule(workv1.JsonPath{Name: "big", Path: path}))
		}
		values, err := read(1024)
		require.NoError(t, err, path)
		require.Len(t, values, 1)

		values, err = read(1025)
		require.EqualError(t, err,
			fmt.Sprintf(`feedback value "big": path %q selects more than 1024 bytes; select a smaller part`, path))
		require.Empty(t, values)
	}
}

func TestFeedbackKeepsWhatItCanRead(t *testing.T) {
	rules := pathRule(
		workv1.JsonPath{Name: "broken", Path: ".data["},
		workv1.JsonPath{Name: "old", Path: ".data.a", Version: "v1beta1"},
		workv1.JsonPath{Name: "filtered", Path: `.data.a[?(@.x=="y")]`},
		workv1.JsonPath{Name: "a", Path: ".data.a"},
		workv1.JsonPath{Name: "a", Path: ".data.b"},
		workv1.JsonPath{Name: "b", Path: ".data.b"},
		workv1.JsonPath{Name: "b", Path: ".data.b"},
	)
	values, err := Feedback(object(t, "v1 Secret", `{"data": {"a": "hunter2", "b": "hunter3"}}`),
		append(rules, workv1.FeedbackRule{Type: "Other"}))
	require.Equal(t, []string{"a String hunter2", "b String hunter3"}, describe(values))
	for _, want := range []string{`"broken"`, `"old" is for version "v1beta1"`, `"a" is defined twice`, `type "Other"`} {
		require.ErrorContains(t, err, want)
	}
	require.Len(t, strings.Split(err.Error(), "\n"), 4)
	require.NotContains(t, err.Error(), "hunter")
}
