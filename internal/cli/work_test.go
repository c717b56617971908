package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/manifest"
)

func objects(t *testing.T, documents ...string) []*unstructured.Unstructured {
	t.Helper()
	var all []*unstructured.Unstructured
	for _, document := range documents {
		result, err := manifest.Decode("test", strings.NewReader(document))
		require.NoError(t, err)
		all = append(all, result.Objects...)
	}
	return all
}

func document(apiVersion, kind, namespace string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: x, namespace: %q}\n", apiVersion, kind, namespace)
}

func TestWorkloadNamespaces(t *testing.T) {
	crd := document("apiextensions.k8s.io/v1", "CustomResourceDefinition", "") + "spec: {group: a.test, scope: Cluster, names: {kind: Planet}}"
	input := []string{
		document("v1", "ConfigMap", ""), document("v1", "Secret", "own"), document("rbac.authorization.k8s.io/v1", "ClusterRole", "stray"),
		document("a.test/v1", "Planet", ""), document("b.test/v1", "Planet", ""), crd,
	}
	for flag, want := range map[string][]string{
		"":    {"default", "own", "", "", "default", ""},
		"own": {"own", "own", "", "", "own", ""},
	} {
		manifests, err := workload(objects(t, input...), flag)
		require.NoError(t, err)
		var got []string
		for _, m := range manifests {
			got = append(got, objects(t, string(m.Raw))[0].GetNamespace())
		}
		assert.Equal(t, want, got, "-n %q", flag)
	}
}

func TestWorkloadRefusals(t *testing.T) {
	bare := document("v1", "ConfigMap", "")
	for want, input := range map[string][]string{
		"no Kubernetes object":                nil,
		`in namespace "b", but -n says`:       {document("v1", "ConfigMap", "b")},
		"ConfigMap a/x is in the input twice": {bare, document("v1", "ConfigMap", "a")},
		"at most 512000":                      {bare + "data: {big: " + strings.Repeat("x", maxWorkBytes) + "}"},
	} {
		_, err := workload(objects(t, input...), "a")
		assert.ErrorContains(t, err, want)
	}
}

func TestWorkRow(t *testing.T) {
	at := func(kind string, status metav1.ConditionStatus, generation int64) metav1.Condition {
		return metav1.Condition{Type: kind, Status: status, ObservedGeneration: generation, Message: kind + " says"}
	}
	applied, available := at("Applied", "True", 2), at("Available", "True", 2)
	failing := workv1.ManifestCondition{
		ResourceMeta: workv1.ManifestResourceMeta{Kind: "Job", Namespace: "n", Name: "j"},
		Conditions:   []metav1.Condition{{Type: "Applied", Status: "False", Message: "two\nlines"}},
	}
	const silent = "the agent has not reported on generation 2"
	tests := map[string]struct {
		conditions []metav1.Condition
		manifests  []workv1.ManifestCondition
		want       []string
		delivered  bool
	}{
		"new":         {want: []string{"-", "-", "-", silent}},
		"ready":       {conditions: []metav1.Condition{applied, available, at("Ready", "True", 2)}, want: []string{"True", "True", "True", ""}, delivered: true},
		"stock agent": {conditions: []metav1.Condition{applied, available}, want: []string{"True", "True", "-", ""}, delivered: true},
		"old Applied": {conditions: []metav1.Condition{at("Applied", "True", 1), available}, want: []string{"Unknown", "True", "-", silent}},
		"old Ready":   {conditions: []metav1.Condition{applied, available, at("Ready", "True", 1)}, want: []string{"True", "True", "Unknown", silent}},
		"not ready":   {conditions: []metav1.Condition{applied, available, at("Ready", "False", 2)}, want: []string{"True", "True", "False", "not ready: Ready says"}},
		"drifted": {
			conditions: []metav1.Condition{applied, available, at("Drifted", "True", 2)},
			want:       []string{"True", "True", "-", "drifted: Drifted says"}, delivered: true,
		},
		"failing manifests": {
			conditions: []metav1.Condition{at("Applied", "False", 2)}, manifests: []workv1.ManifestCondition{{}, failing, failing},
			want: []string{"False", "-", "-", "not applied: Job n/j: two lines (and 1 more)"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
			work.Status.Conditions, work.Status.ResourceStatus.Manifests = test.conditions, test.manifests
			row := workRow(work)
			assert.Equal(t, test.want, []string{row[2], row[3], row[4], row[6]})
			assert.Equal(t, test.delivered, shortfallOf(work) == nil)
		})
	}
}
