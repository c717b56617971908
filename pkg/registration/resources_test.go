package registration

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/yaml"
)

func decode[T any](t *testing.T, text string) (value T) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func TestSumResources(t *testing.T) {
	nodes := decode[[]*node](t, `
- status: {capacity: {cpu: 4, memory: 1Gi}, allocatable: {cpu: 3500m, memory: 512Mi}}
- status: {capacity: {cpu: 1}, allocatable: {cpu: 250m}}
- {spec: {unschedulable: true}, status: {capacity: {cpu: 2, memory: 1Gi}, allocatable: {cpu: 2}}}
- {}`)
	oldCapacity := decode[clusterv1.ResourceList](t, `{cpu: 99, pods: 110, gpu: 1, sockets: 2}`)
	oldAllocatable := decode[clusterv1.ResourceList](t, `{gpu: 1}`)
	// Twice, because the nodes belong to a cache and must not change.
	for range 2 {
		capacity, allocatable := sumResources(nodes, oldCapacity, oldAllocatable)
		got, err := json.Marshal([]clusterv1.ResourceList{capacity, allocatable})
		require.NoError(t, err)
		assert.JSONEq(t, `[{"cpu": "7", "memory": "2Gi", "sockets": "2"}, {"cpu": "3750m", "memory": "512Mi"}]`, string(got))
	}
	assert.Len(t, oldCapacity, 4)
}

func TestExposedClaims(t *testing.T) {
	named := func(name string) *clusterClaim {
		return decode[*clusterClaim](t, `{metadata: {name: `+name+`}, spec: {value: v}}`)
	}
	claims := []*clusterClaim{named("product.open-cluster-management.io"), named("id.k8s.io")}
	for i := 25; i > 0; i-- {
		claims = append(claims, named(fmt.Sprintf("c%02d", i)))
	}
	exposed := exposedClaims(claims)
	require.Len(t, exposed, 22)
	assert.Equal(t, []clusterv1.ManagedClusterClaim{
		{Name: "id.k8s.io", Value: "v"}, {Name: "product.open-cluster-management.io", Value: "v"}, {Name: "c01", Value: "v"},
	}, exposed[:3])
	assert.Equal(t, "c20", exposed[21].Name)
	assert.Empty(t, exposedClaims(nil))
}
