package group

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func TestMembersAndTargets(t *testing.T) {
	all := NewAll(parse[[]*clusterv1beta2.ManagedClusterSet](t, `
- {metadata: {name: default}}
- {metadata: {name: lab}, spec: {clusterSelector: {selectorType: ExclusiveClusterSetLabel}}}
- {metadata: {name: global}, spec: {clusterSelector: {selectorType: LabelSelector, labelSelector: {}}}}
- {metadata: {name: prod, labels: {tier: gold}}, spec: {clusterSelector: {selectorType: LabelSelector, labelSelector: {matchLabels: {env: prod}}}}}
- {metadata: {name: bad}, spec: {clusterSelector: {selectorType: LabelSelector, labelSelector: {matchExpressions: [{key: a, operator: Near}]}}}}
- {metadata: {name: blank}, spec: {clusterSelector: {selectorType: LabelSelector}}}`))
	prod := all.Facts(parse[*clusterv1.ManagedCluster](t, "metadata: {labels: {env: prod}}"))
	lab := all.Facts(
		parse[*clusterv1.ManagedCluster](t, "metadata: {labels: {cluster.open-cluster-management.io/clusterset: lab}}"))
	assert.Equal(t, []string{"default", "global", "prod"}, slices.Sorted(maps.Keys(prod.Groups)))
	assert.Equal(t, []string{"global", "lab"}, slices.Sorted(maps.Keys(lab.Groups)))

	for _, test := range []struct {
		targets, invalid string
		selects          bool
	}{
		{"[]", "", true},
		{"[{clusterGroup: lab}]", "", false},
		{"[{clusterGroup: gone}, {clusterGroup: prod}]", `"gone" does not exist`, true},
		{"[{clusterGroup: bad}]", `"bad" is invalid`, false},
		{"[{clusterGroup: blank}]", "no labelSelector", false},
		{"[{name: only}]", "selects nothing", false},
		{"[{clusterSelector: {matchExpressions: [{key: a, operator: Near}]}}]", "targets[0].clusterSelector", false},
		{"[{clusterGroupSelector: {matchLabels: {tier: tin}}}]", "no group has the labels tier=tin", false},
	} {
		targets := NewTargets(parse[[]v1alpha1.Target](t, test.targets))
		assert.Equal(t, test.selects, targets.Select(prod), test.targets)
		if test.invalid == "" {
			require.NoError(t, targets.Validate(all))
		} else {
			require.ErrorContains(t, targets.Validate(all), test.invalid)
		}
	}

	gold := NewTargets(parse[[]v1alpha1.Target](t, "[{clusterGroupSelector: {matchLabels: {tier: gold}}}]"))
	assert.Equal(t, []string{"prod"}, gold.MatchedGroups(prod))
	require.NoError(t, gold.ValidateGroups(all, []string{"prod"}))
	require.ErrorContains(t, gold.ValidateGroups(all, []string{"gone"}), "does not exist")
}
