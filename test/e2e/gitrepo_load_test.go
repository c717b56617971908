package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestSlowRenderHoldsUpNoNewCluster(t *testing.T) {
	t.Parallel()
	o := newOrderRig(t, hub)
	first := o.puppet("first")
	o.commit(map[string]string{"a/a.yaml": orderMap("a", "old")})
	o.follow("--path *")
	o.awaitWork(first, "$N-a", `"old"`)

	var downloads atomic.Int32
	charts := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		defer downloads.Add(-1)
		select {
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(charts.Close)
	o.commit(
		map[string]string{"a/a.yaml": orderMap("a", "slow"), "b/fleet.yaml": "helm: {chart: '" + charts.URL + "/b.tgz'}"})
	o.run("repo sync $N")
	eventually(t, func(c *assert.CollectT) { assert.Positive(c, downloads.Load()) })
	second := o.puppet("second")
	o.awaitWork(second, "$N-a", `"old"`)
	assert.Positive(t, downloads.Load(), "the new commit is still being rendered")

	o.commit(map[string]string{"a/a.yaml": orderMap("a", "new")})
	o.run("repo sync $N")
	o.awaitWork(second, "$N-a", `"new"`)
}

func TestRenderThatNeedsMuchMemory(t *testing.T) {
	t.Parallel()
	o := newOrderRig(t, hub)
	m := o.puppet("one")
	holding := func(bytes string) map[string]string {
		return map[string]string{
			"chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
			"chart/templates/a.yaml": `{{ $big := repeat ` + bytes + ` "x" }}{{ $_ := sha256sum $big }}` +
				"\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: size-{{ len $big }} }\n",
		}
	}
	o.commit(holding("110000000"))
	o.follow("--path chart")
	o.awaitWork(m, "$N-chart", "size-110000000")
	o.commit(holding("600000000"))
	o.run("repo sync $N")
	o.await(v1alpha1.ReasonBadContent, "limit of 512 MiB")
}
