package delivery

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/hub/delivery/repos"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestDependencies(t *testing.T) {
	base := &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "base"}}
	on := func(name string, ready bool, names ...string) peer {
		p := peer{&bundle.Bundle{Name: name, Labels: base.MatchLabels}, ready}
		for _, name := range names {
			p.DependsOn = append(p.DependsOn, bundle.Dependency{Name: name})
		}
		return p
	}
	bySelector := on("a", false)
	bySelector.DependsOn = []bundle.Dependency{{Selector: base}}
	for _, test := range []struct {
		peers []peer
		want  string
	}{
		{[]peer{on("a", false, "b"), on("b", true)}, ""},
		{[]peer{on("a", false, "b"), on("b", false)}, "Waiting: it depends on b, which is not ready"},
		{[]peer{on("a", false, "b", "x"), on("b", false)}, "Failed: it depends on x, and"},
		{[]peer{on("a", false, "b"), on("b", false, "c"), on("c", false, "a")}, "Failed: dependsOn has a cycle: " +
			"a -> b -> c -> a"},
		{[]peer{on("a", false, "a")}, "Failed: dependsOn has a cycle: a -> a"},
		{[]peer{on("a", false, "b"), on("b", false, "c"), on("c", false, "b")}, "Waiting: it depends on b"},
		{[]peer{bySelector, on("b", true), on("c", true)}, ""},
		{[]peer{bySelector, on("b", true), on("c", false)}, "Waiting: it depends on c"},
		{[]peer{bySelector}, "Failed: it depends on the labels tier=base"},
	} {
		if wait := dependencies(test.peers[0].Bundle, test.peers); test.want == "" {
			assert.Nil(t, wait)
		} else if assert.NotNil(t, wait, test.want) {
			assert.Contains(t, string(wait.State)+": "+wait.Reason, test.want)
		}
	}
}

func TestRolloutTurns(t *testing.T) {
	app := &bundle.Bundle{Name: "app", MaxUnavailable: new(intstr.FromString("50%"))}
	is := func(unready ...string) outcome {
		return outcome{state: v1alpha1.StateWaiting, decided: true, wants: []plan.Want{{Bundle: app}}, unready: unready}
	}
	l, under := newLedger(), &order{}
	l.begin(under)
	l.expect([]string{"a", "b", "c", "d"})
	assert.False(t, l.admit("a", app), "not all clusters are counted")
	l.record("a", under, is())
	l.record("b", under, is("app"))
	l.record("c", under, is())
	assert.Empty(t, l.record("d", &order{}, is()).admitted, "a visit under an older order")
	assert.Equal(t, []string{"a"}, l.record("d", under, is()).admitted)

	assert.True(t, l.admit("a", app))
	assert.False(t, l.admit("c", app))
	assert.Empty(t, l.record("a", under, is("app")).admitted)
	assert.Empty(t,
		l.record("b", under, outcome{state: v1alpha1.StateProgressing, undecided: true, unready: []string{"app"}}).admitted)
	assert.Equal(t, []string{"c"}, l.record("b", under, is()).admitted)
}

func TestStatusHasAFixedSize(t *testing.T) {
	l, under := newLedger(), &order{groups: &group.All{}}
	l.begin(under)
	l.expect(nil)
	long := strings.Repeat("é", 5000)
	report := repos.Report{Rendered: "commit"}
	for i := range 5000 {
		state := worstFirst[(i+1)%len(worstFirst)]
		l.record(fmt.Sprintf("c%04d", i), under, outcome{state: state, reason: long})
		report.Notes = append(report.Notes, long)
	}
	status := statusOf(v1alpha1.GitRepoStatus{}, under, report, l.sum())
	assert.Equal(
		t,
		v1alpha1.ClusterCounts{
			Total: 5000, Progressing: 834, Waiting: 834, Removing: 833, Stale: 833, Ready: 833, Failed: 833,
		},
		status.Clusters,
	)
	require.Len(t, status.Examples, maxExamples)
	assert.Equal(t, "c0005", status.Examples[0].Cluster)
	assert.Equal(t, v1alpha1.StateFailed, status.Examples[maxExamples-1].State)
	assert.Equal(t, v1alpha1.ReasonClustersFailed, status.Conditions[0].Reason)
	assert.Empty(t, status.AppliedCommit)
	assert.Less(t, len(fmt.Sprint(status)), 32<<10)
}
