package dashboard

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestOnlyThePageIsServed(t *testing.T) {
	g := serve(t)
	g.cluster("east", nil, nil)
	base, secret, _ := strings.Cut(g.url, "/#")
	require.Regexp(t, `^http://127\.0\.0\.1:\d+$`, base)
	assert.NotContains(t, serve(t).url, secret)
	port, own := base[strings.LastIndexByte(base, ':'):], "Bearer "+secret
	const shown = `{"cluster": "east", "csr": "a", "key": "b"}`

	for name, c := range map[string]struct {
		request, body, authorization, host, origin string
		want                                       int
	}{
		"the page, which holds no data": {request: "GET /", want: 200},
		"a cluster":                     {request: "GET /api/cluster?name=east", authorization: own, want: 200},
		"by the name localhost":         {request: "GET /api/cluster?name=east", authorization: own, host: "localhost" + port, want: 200},
		"the fleet with no secret":      {request: "GET /api/fleet", want: 401},
		"the secret in the query":       {request: "GET /api/cluster?name=east&secret=" + secret, want: 401},
		"part of the secret":            {request: "GET /api/fleet", authorization: own[:len(own)-1], want: 401},
		"accept with no secret":         {request: "POST /api/accept", body: shown, want: 401},
		"deny with no secret":           {request: "POST /api/deny", body: shown, want: 401},
		"another host name":             {request: "GET /api/fleet", authorization: own, host: "example.com" + port, want: 403},
		"the page by another name":      {request: "GET /", host: "example.com" + port, want: 403},
		"another site":                  {request: "POST /api/accept", body: shown, authorization: own, origin: "https://example.com", want: 403},
		"another local port":            {request: "POST /api/accept", body: shown, authorization: own, origin: "http://127.0.0.1:1", want: 403},
		"a sandboxed frame":             {request: "POST /api/accept", body: shown, authorization: own, origin: "null", want: 403},
		"a preflight":                   {request: "OPTIONS /api/accept", origin: "https://example.com", want: 403},
		"accept by GET":                 {request: "GET /api/accept", authorization: own, want: 405},
		"accept with no key":            {request: "POST /api/accept", body: `{"cluster": "east", "csr": "a"}`, authorization: own, want: 400},
		"a selector for a name":         {request: "POST /api/deny", body: `{"cluster": "a,b", "csr": "a", "key": "b"}`, authorization: own, want: 400},
		"a path for a name":             {request: "GET /api/cluster?name=../x", authorization: own, want: 400},
		"a large body":                  {request: "POST /api/accept", body: strings.Repeat(" ", maxBody) + shown, authorization: own, want: 400},
	} {
		t.Run(name, func(t *testing.T) {
			method, path, _ := strings.Cut(c.request, " ")
			req, err := http.NewRequestWithContext(t.Context(), method, base+path, strings.NewReader(c.body))
			require.NoError(t, err)
			req.Host, req.Header["Authorization"], req.Header["Origin"] = c.host, []string{
				c.authorization,
			}, strings.Fields(
				c.origin,
			)
			resp, err := http.DefaultClient.Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			require.Equal(t, c.want, resp.StatusCode)
			body, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			assert.NotContains(t, string(body), secret)
			assert.Equal(t, policy, resp.Header.Get("Content-Security-Policy"))
			assert.Empty(t, resp.Header.Get("Access-Control-Allow-Origin")+resp.Header.Get("Set-Cookie"))
		})
	}
	assert.Empty(t, g.answers)
}

func TestAViewGetsOnlyWhatChanged(t *testing.T) {
	g, sent := serve(t), &view{rows: map[string]*row{}}
	next := func() update {
		u, _ := g.catchUp(sent)
		return u
	}
	g.watches["manifestworks"] = watchState{}
	g.cluster("east", nil, nil)
	g.cluster("west", nil, nil)
	assert.Empty(t, next().Rows, "the works are not read yet")
	g.synced("manifestworks", "hub", nil)
	assert.Len(t, next().Rows, 2)

	g.work("east", "shop", condition("Applied", "False", "no"))
	g.work("east", "shop")
	u := next()
	require.Len(t, u.Rows, 1)
	assert.Equal(t, clusterstate.Ready, u.Rows[0].Health)
	assert.Nil(t, u.Overview)
	g.work("east", "shop")
	assert.Zero(t, next())

	west := g.clusters["west"]["west"]
	observer(g.Fleet, &g.clusters, byName)(kube.Change[*clusterv1.ManagedCluster]{Old: west, New: west, Deleted: true})
	assert.Equal(t, update{Gone: []string{"west"}}, next())
	g.group("default")
	assert.Equal(t, []string{"default"}, next().Rows[0].Groups)

	g.synced("events", "hub", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))
	g.synced("gitrepos", "hub", apierrors.NewNotFound(schema.GroupResource{}, ""))
	o := next().Overview
	assert.Equal(t, []string{"events"}, o.Forbidden)
	assert.Empty(t, o.Failure)
	g.synced("managedclusters", "hub", io.EOF)
	assert.Contains(t, next().Overview.Failure, "was cut")
}

func TestHealthOfACluster(t *testing.T) {
	g := serve(t)
	for _, name := range []string{"fine", "failed", "slow", "edited"} {
		g.cluster(name, nil, nil)
		g.work(name, "a")
	}
	g.work("failed", "a", condition("Ready", "False", "slow"))
	g.work("failed", "b", condition("Applied", "False", "refused"))
	g.work("slow", "b", condition("Ready", "False", "slow"))
	g.work("edited", "b", condition(v1alpha1.ConditionDrifted, "True", "edited"))
	g.cluster("silent", nil, silent)
	g.work("silent", "b", condition("Applied", "False", "refused"))
	g.cluster("cloned", nil, func(cluster *clusterv1.ManagedCluster) {
		cluster.Status.Conditions = append(cluster.Status.Conditions, condition(v1alpha1.ConditionCloned, "True", ""))
	})
	g.cluster("new", nil, unanswered)
	g.request("new", "new-1")
	g.request("fine", "fine-2")

	for name, want := range map[string]clusterstate.State{
		"fine": clusterstate.Ready, "failed": clusterstate.Failing, "slow": clusterstate.Progressing,
		"edited": clusterstate.Drifted, "silent": clusterstate.Offline, "new": clusterstate.Unaccepted,
	} {
		assert.Equal(t, want, g.row(name).Health, name)
	}
	assert.Equal(t, clusterstate.Failing, g.row("cloned").Health)
	assert.Equal(t, managedcluster.ClonedProblem, g.row("cloned").Note)
	assert.Equal(t, "b: not applied: refused", g.row("failed").Note)
	assert.False(t, g.row("new").Requests[0].Displaces)
	assert.True(t, g.row("fine").Requests[0].Displaces)
}
