package kube

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
)

func clusterJSON(name, version, spec, status string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":%q},"spec":{%s"hubAcceptsClient":true},`+
		`"status":{%s"version":{"kubernetes":"v1"}}}`, name, version, spec, status)
}

const (
	badTime   = `"conditions":[{"type":"A","lastTransitionTime":"2027-01-01t00:00:00z"}],`
	badBundle = `"managedClusterClientConfigs":[{"caBundle":"?"}],`
)

func TestAFieldThatCannotBeDecodedIsLeftOutAlone(t *testing.T) {
	capacity := func(value string) string { return `"capacity":{"cpu":` + value + `},` }
	for _, test := range []struct{ spec, status, path string }{
		{"", capacity(`"1e99"`), ""},
		{"", capacity(`"9223372036854775807Ki"`), ""},
		{"", badTime, "status.conditions.0.lastTransitionTime"},
		{"", capacity(`"1e-999999999"`), "status.capacity.cpu"},
		{"", capacity(`"1E+000999999999"`), "status.capacity.cpu"},
		{"", capacity(`1e300`), "status.capacity.cpu"},
		{"", capacity(`"1e1.5"`), "status.capacity.cpu"},
		{"", capacity(`"` + strings.Repeat("7", 1<<20) + `"`), "status.capacity.cpu"},
		{`"leaseDurationSeconds":99999999999,`, "", "spec.leaseDurationSeconds"},
		{badBundle, badTime, "spec.managedClusterClientConfigs.0.caBundle"},
	} {
		cluster, err := decodeObject[*clusterv1.ManagedCluster]([]byte(clusterJSON("a", "1", test.spec, test.status)))
		require.NoError(t, err, test.path)
		assert.Equal(t, "a", cluster.Name)
		assert.True(t, cluster.Spec.HubAcceptsClient)
		assert.Equal(t, "v1", cluster.Status.Version.Kubernetes)
		field := undecodable.Of(cluster.DeepCopy())
		if test.path == "" {
			assert.Nil(t, field)
			assert.Len(t, cluster.Status.Capacity, 1)
			continue
		}
		require.NotNil(t, field, test.path)
		assert.Equal(t, test.path, field.Path)
		assert.NotEmpty(t, field.Cause)
		assert.Empty(t, cluster.Status.Capacity)
		assert.Empty(t, cluster.Status.Conditions)
		assert.Equal(t, test.spec != "", undecodable.Spec(cluster) != nil, test.path)
	}
}

func TestListAndWatchGoOnPastAnUndecodableObject(t *testing.T) {
	client := clientOf(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("watch") == "" {
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"2"},"items":[%s,%s]}`,
				clusterJSON("a", "1", "", badTime), clusterJSON("b", "2", "", ""))
			return
		}
		for _, obj := range []string{clusterJSON("b", "3", "", badTime), clusterJSON("a", "4", "", "")} {
			fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`+"\n", obj)
		}
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-r.Context().Done()
	})
	heard := make(chan string, 10)
	cache := NewCache(ManagedClusters.On(client), CacheOptions[*clusterv1.ManagedCluster]{
		OnSync: func(err error) {
			if err != nil {
				heard <- err.Error()
			}
		},
		OnChange: func(c Change[*clusterv1.ManagedCluster]) {
			assert.False(t, c.Deleted)
			heard <- fmt.Sprintf("%s@%s %t", c.New.Name, c.New.ResourceVersion, undecodable.Of(c.New) != nil)
		},
	})
	defer reconcile.Start(t.Context(), cache.Run)()
	require.ElementsMatch(t, []string{"a@1 true", "b@2 false"}, []string{<-heard, <-heard})
	assert.Equal(t, []string{"b@3 true", "a@4 false"}, []string{<-heard, <-heard})
}

func TestASpecThatWasNotReadWholeIsNotWrittenBack(t *testing.T) {
	client := clientOf(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodGet, r.Method)
		fmt.Fprint(w, clusterJSON("a", "1", badBundle, ""))
	})
	cluster, err := ManagedClusters.On(client).Get(t.Context(), "a")
	require.NoError(t, err)
	_, err = ManagedClusters.On(client).Update(t.Context(), cluster)
	assert.ErrorContains(t, err, "spec.managedClusterClientConfigs.0.caBundle cannot be decoded")
}

func TestNestingTooDeepForAListOrAnEventIsCut(t *testing.T) {
	const depth = 9996
	deep := `{"metadata":{"managedFields":[{"manager":"\\\"{[","fieldsV1":` + strings.Repeat(`{"f:a":`, depth-1) + "{}" +
		strings.Repeat("}", depth-1) + `}],"name":"deep"},"spec":{"hubAcceptsClient":true}}`

	listed, err := decodePage[*clusterv1.ManagedCluster](
		[]byte(`{"items":[` + deep + "," + clusterJSON("b", "1", "", badTime) + "]}"))
	require.NoError(t, err)
	require.Len(t, listed.Items, 2)
	assert.True(t, listed.Items[0].Spec.HubAcceptsClient)

	next := events(strings.NewReader(`{"type":"ADDED","object":` + deep + "}\n"))
	_, data, err := next()
	require.NoError(t, err)
	watched, err := decodeObject[*clusterv1.ManagedCluster](data)
	require.NoError(t, err)
	assert.Equal(t, "deep", watched.Name)
	_, _, err = next()
	assert.ErrorIs(t, err, io.EOF)
}
