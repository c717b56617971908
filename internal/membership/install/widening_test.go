package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestAnUpgradeNeverWidensByDefault(t *testing.T) {
	for name, c := range map[string]struct {
		bindings map[string]Outcome
		refused  bool
	}{
		"unchanged":     {bindings: map[string]Outcome{"spokelet:spokelet:work": Applied, "spokelet:cluster-admin": Applied}},
		"first install": {bindings: map[string]Outcome{"spokelet:spokelet:work": Created, "spokelet:cluster-admin": Created}},
		"now split": {bindings: map[string]Outcome{
			"spokelet:spokelet:work": Removed, "spokelet:cluster-admin": Removed, "spokelet-work:cluster-admin": Created,
		}},
		"was narrowed": {bindings: map[string]Outcome{"spokelet:spokelet:work": Applied, "spokelet:edit": Removed, "spokelet:cluster-admin": Created}, refused: true},
		"had no role":  {bindings: map[string]Outcome{"spokelet:spokelet:work": Applied, "spokelet:cluster-admin": Created}, refused: true},
	} {
		var results []Result
		for binding, outcome := range c.bindings {
			obj := &unstructured.Unstructured{}
			obj.SetKind("ClusterRoleBinding")
			obj.SetName(binding)
			results = append(results, Result{Object: obj, Outcome: outcome})
		}
		assert.Equal(t, c.refused, refuseWidening(results) != nil, name)
	}
}
