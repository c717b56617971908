package approval

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func TestDecide(t *testing.T) {
	type situation struct {
		request  auth.Request
		cluster  *clusterv1.ManagedCluster
		identity *v1alpha1.ClusterIdentity
	}
	id := auth.Identity{Cluster: "east", Agent: "one"}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	byToken := func(s *situation, keys ...string) {
		s.request.CSR.Spec.Username, s.identity.Spec.Keys = "system:bootstrap:abc", keys
	}
	retire := func(s *situation) { s.identity.Spec = v1alpha1.ClusterIdentitySpec{Retired: []string{id.User()}} }

	for name, test := range map[string]struct {
		change func(*situation)
		want   string
	}{
		"renewal":                   {func(*situation) {}, "Approved"},
		"from a token":              {func(s *situation) { byToken(s, "another key") }, ""},
		"a known key":               {func(s *situation) { byToken(s, s.request.Key, "later") }, "Approved"},
		"a known key, denied":       {func(s *situation) { byToken(s, s.request.Key); s.cluster.Spec.HubAcceptsClient = false }, ""},
		"a known key, another name": {func(s *situation) { byToken(s, s.request.Key); s.identity.Spec.User += "x" }, ""},
		"from other groups":         {func(s *situation) { s.request.CSR.Spec.Groups = []string{id.Group()} }, ""},
		"no record":                 {func(s *situation) { s.identity = nil }, ""},
		"not the holder":            {func(s *situation) { s.identity.Spec.User += "x" }, ""},
		"cluster denied":            {func(s *situation) { s.cluster.Spec.HubAcceptsClient = false }, ""},
		"cluster being deleted":     {func(s *situation) { s.cluster.DeletionTimestamp = &metav1.Time{} }, ""},
		"cluster gone":              {func(s *situation) { s.cluster = nil }, ""},
		"cluster made again":        {func(s *situation) { s.cluster.UID = "2" }, ""},
		"retired":                   {retire, "Denied"},
		"retired, cluster gone":     {func(s *situation) { retire(s); s.cluster = nil }, "Denied"},
	} {
		csr, err := auth.NewCSR(id, key)
		require.NoError(t, err)
		csr.Spec.Username, csr.Spec.Groups = id.User(), id.Subject().Organization
		s := situation{
			cluster: &clusterv1.ManagedCluster{
				ObjectMeta: metav1.ObjectMeta{UID: "1"}, Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
			},
			identity: &v1alpha1.ClusterIdentity{Spec: v1alpha1.ClusterIdentitySpec{User: id.User(), ClusterUID: "1"}},
		}
		s.request, err = auth.ParseRequest(csr)
		require.NoError(t, err)
		test.change(&s)
		got := ""
		if v := decide(s.request, s.cluster, s.identity); v != nil {
			got = string(v.kind)
		}
		assert.Equal(t, test.want, got, name)
	}
}
