package agentinfo

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

func withClaims(namesAndValues ...string) *clusterv1.ManagedCluster {
	cluster := &clusterv1.ManagedCluster{}
	for i := 0; i < len(namesAndValues); i += 2 {
		claim := clusterv1.ManagedClusterClaim{Name: namesAndValues[i], Value: namesAndValues[i+1]}
		cluster.Status.ClusterClaims = append(cluster.Status.ClusterClaims, claim)
	}
	return cluster
}

func TestOf(t *testing.T) {
	const registration, work = "agent.spokelet.io/registration", "agent.spokelet.io/work"
	for name, test := range map[string]struct {
		cluster *clusterv1.ManagedCluster
		want    Agent
	}{
		"no claims":                     {withClaims(), Agent{}},
		"a user's claim":                {withClaims("registration.agent.spokelet.io", `{"version": "v1"}`), Agent{}},
		"no registering process":        {withClaims(work, `{"version": "v1"}`), Agent{}},
		"a value that is not JSON":      {withClaims(registration, "v1", work, `{"version": "v1"}`), Agent{}},
		"a field that is not known yet": {withClaims(registration, `{"version": "v9", "key": "k"}`), Agent{Registration: {Version: "v9"}}},
		"two processes": {
			withClaims(registration, `{"version": "v1"}`, work, `{"version": "v2", "features": ["Tunnel"]}`),
			Agent{Registration: {Version: "v1"}, "work": {Version: "v2", Features: []Feature{Tunnel}}},
		},
	} {
		assert.Equal(t, test.want, Of(test.cluster), name)
	}
}

func TestPublishKeepsWhatOthersWrote(t *testing.T) {
	const newer = `{"version":"v9","key":"k"}`
	cluster := withClaims(ClaimPrefix+"work", newer, ClaimPrefix+Registration, "{}", "area", "north")
	info := Info{
		Version: "v1", Features: []Feature{Tunnel}, CertificateExpires: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	require.NoError(t, Publish(&cluster.Status, Registration, info, Claims(cluster)))
	assert.Equal(t, withClaims(
		"area", "north",
		ClaimPrefix+Registration, `{"version":"v1","features":["Tunnel"],"certificateExpires":"2030-01-01T00:00:00Z"}`,
		ClaimPrefix+"work", newer,
	), cluster)
	assert.Equal(t, []Info{info}, Of(cluster).With(Tunnel))
	assert.Empty(t, Of(cluster).With(OrphanOnDelete))
}

func TestNoObjectCanHaveTheNameOfAnEntry(t *testing.T) {
	assert.NotEmpty(t, validation.IsDNS1123Subdomain(ClaimPrefix+Registration))
}
