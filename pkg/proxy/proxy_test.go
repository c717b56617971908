package proxy

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/emicklei/go-restful/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
)

func TestOpenAPIMatchesTheRoutes(t *testing.T) {
	var document struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct {
			Parameters map[string]struct{ Name, In string }
			Schemas    map[string]struct{ Properties map[string]json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(openAPI), &document))
	documented := map[string][]string{}
	for path, item := range document.Paths {
		for method, raw := range item {
			if method == "summary" || method == "parameters" {
				continue
			}
			var operation struct {
				Parameters []struct {
					Ref string `json:"$ref"`
				}
			}
			require.NoError(t, json.Unmarshal(raw, &operation))
			var query []string
			for _, reference := range operation.Parameters {
				parameter, ok := document.Components.Parameters[strings.TrimPrefix(reference.Ref, "#/components/parameters/")]
				require.True(t, ok, reference.Ref)
				if parameter.In == "query" {
					query = append(query, parameter.Name)
				}
			}
			documented[strings.ToUpper(method)+" "+path] = query
		}
	}
	served := map[string][]string{}
	for _, route := range new(Proxy).container().RegisteredWebServices()[0].Routes() {
		var query []string
		for _, parameter := range route.ParameterDocs {
			if parameter.Kind() == restful.QueryParameterKind {
				query = append(query, parameter.Data().Name)
			}
		}
		served[route.Method+" "+strings.ReplaceAll(route.Path, ":*", "")] = query
	}
	assert.Equal(t, served, documented)

	for _, kind := range []reflect.Type{reflect.TypeFor[infov1beta1.Facts](), reflect.TypeFor[infov1beta1.Node]()} {
		properties := document.Components.Schemas[kind.Name()].Properties
		assert.Len(t, properties, kind.NumField())
		for field := range kind.Fields() {
			assert.Contains(t, properties, strings.TrimSuffix(field.Tag.Get("json"), ",omitempty"))
		}
	}
}

func TestLogQuery(t *testing.T) {
	query, err := logQuery("tailLines=0&follow=false&container=other&insecureSkipTLSVerifyBackend=true")
	require.NoError(t, err)
	assert.Equal(t, "follow=false&tailLines=0", query.Encode())
	for raw, want := range map[string]string{
		"tailLines=99999999999999999999": "tailLines=", "follow=true&follow=false": "follow is given 2 times", "limitBytes=%zz": "malformed",
		"sinceSeconds=1&sinceTime=2026-01-02T15:04:05Z": "give one",
	} {
		_, err := logQuery(raw)
		require.ErrorContains(t, err, want)
	}
}

func nodeFrom(t *testing.T, name, labels, providerID, ready string) *node {
	t.Helper()
	n := &node{}
	require.NoError(
		t,
		json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"name": %q, "labels": {%s}}, "spec": {"providerID": %q}, "status": {
"capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"},
"conditions": [{"type": "DiskPressure", "status": "True"}, {"type": "Ready", "status": %q}]}}`, name, labels, providerID, ready), n),
	)
	return n.trim()
}

func TestVendors(t *testing.T) {
	for _, c := range []struct{ version, groups, labels, providerID, want string }{
		{"v1.34.3", "", "", "", "Other on Other"},
		{"v1.31.4+k3s1", "", "", "k3s://a", "k3s on Other"},
		{"v1.31.4+rke2r1", "", "", "aws:///eu-west-1a/i-1", "RKE2 on Amazon"},
		{"v1.31.4+rke2r1", "", "", "harvester://a", "RKE2 on Harvester"},
		{"v1.31.4+rke2r1", "apps harvesterhci.io", "", "rke2://a", "Harvester on Other"},
		{"v1.31.2-eks-7f9249a", "", "", "", "EKS on Amazon"},
		{"v1.31.1-gke.1678000", "", "", "gce://p/z/a", "GKE on Google"},
		{"v1.31.2+IKS", "", "", "", "IKS on IBM"},
		{"v1.31.2", "", `"kubernetes.azure.com/cluster": "a"`, "azure:///a", "AKS on Azure"},
		{"v1.31.2", "", "", "azure:///a", "Other on Azure"},
		{"v1.31.2", "project.openshift.io", "", "vsphere://a", "OpenShift on VSphere"},
		{"v1.31.2", "project.openshift.io managed.openshift.io", "", "aws:///a", "OpenShiftDedicated on Amazon"},
	} {
		distribution, cloud := vendors(serverInfo{version: c.version, groups: strings.Fields(c.groups)},
			[]*node{nodeFrom(t, "a", c.labels, c.providerID, "True")})
		assert.Equal(t, c.want, distribution+" on "+cloud, c)
	}
}

func TestStatusIsBounded(t *testing.T) {
	var nodes []*node
	for i := range 5000 {
		labels := `"node-role.kubernetes.io/worker": "", "topology.kubernetes.io/zone": "eu-west-1a", "team": "dropped"`
		nodes = append(
			nodes,
			nodeFrom(t, fmt.Sprintf("%s-%04d", strings.Repeat("n", 240), i), labels, "",
				map[bool]string{true: "True", false: "Unknown"}[i != 4999]),
		)
	}
	id := &clusterClaim{}
	id.Name, id.Spec.Value = idClaim, "claimed"
	facts := describe(serverInfo{uid: "uid"}, nodes, []*clusterClaim{id})
	assert.Equal(t, "claimed", facts.ClusterID)
	assert.Len(t, facts.NodeList, 5000)

	facts.NodeList = nodesThatFit(facts.NodeList)
	encoded, err := json.Marshal(facts)
	require.NoError(t, err)
	assert.InDelta(t, maxNodeBytes, len(encoded), 1000)
	assert.Equal(t, []int32{5000, 4999}, []int32{facts.NodeCount, facts.ReadyNodeCount})
	assert.Equal(t, infov1beta1.Node{
		Name:   nodes[4999].Name,
		Labels: map[string]string{"node-role.kubernetes.io/worker": "", "topology.kubernetes.io/zone": "eu-west-1a"},
		Capacity: infov1beta1.Capacity{
			CPU: "4", Memory: "16Gi",
		},
		Conditions: []infov1beta1.Condition{{Type: "Ready", Status: "Unknown"}},
	}, facts.NodeList[0], "the node that is not ready is kept")
}

func TestOptions(t *testing.T) {
	for want, opts := range map[string]Options{
		"--max-streams":      {KeepAlive: time.Second},
		"--tunnel-keepalive": {MaxStreams: 1},
		"give both":          {MaxStreams: 1, KeepAlive: time.Second, Addr: ":1", CertFile: "a"},
		"--proxy-addr":       {MaxStreams: 1, KeepAlive: time.Second, Advertise: "127.0.0.1:1"},
	} {
		require.ErrorContains(t, opts.validate(), want)
	}
	endpoint, err := Options{Addr: "0.0.0.0:8443"}.endpoint()
	require.NoError(t, err)
	assert.Zero(t, endpoint)
	_, err = Options{Addr: ":8443", Advertise: "agent.example.com:8443"}.endpoint()
	require.ErrorContains(t, err, "one IP address")
}
