package importcontroller

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func TestOnlyTheAgentWithTheTokenFinishesTheImport(t *testing.T) {
	ours, other := auth.Identity{Cluster: "east", Agent: "ours"}, auth.Identity{Cluster: "east", Agent: "other"}
	request := func(id auth.Identity, credential string, verdict certificatesv1.RequestConditionType) []auth.Request {
		csr := &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
			Username: ocm.BootstrapUser, Extra: map[string]certificatesv1.ExtraValue{user.CredentialIDKey: {credential}},
		}}
		return []auth.Request{{Identity: id, CSR: auth.WithVerdict(csr, verdict, "", "")}}
	}
	joined := &clusterv1.ManagedCluster{
		Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
		Status: clusterv1.ManagedClusterStatus{
			Conditions: []metav1.Condition{{Type: clusterv1.ManagedClusterConditionJoined, Status: metav1.ConditionTrue}},
		},
	}
	arrives := func(requests []auth.Request, record v1alpha1.ClusterIdentitySpec, cluster *clusterv1.ManagedCluster) bool {
		_, ok := importedStatus(v1alpha1.ClusterImportStatus{Credential: "ours"}, requests,
			&v1alpha1.ClusterIdentity{Spec: record}, cluster)
		return ok
	}
	approved := request(ours, "ours", certificatesv1.CertificateApproved)
	retired := v1alpha1.ClusterIdentitySpec{Retired: []string{ours.User()}}
	assert.True(t, arrives(approved, v1alpha1.ClusterIdentitySpec{User: ours.User()}, joined))
	assert.True(t, arrives(approved, retired, nil), "it was detached before the hub noticed")
	assert.False(t, arrives(approved, v1alpha1.ClusterIdentitySpec{User: ours.User()}, &clusterv1.ManagedCluster{}))
	assert.False(t, arrives(request(ours, "ours", certificatesv1.CertificateDenied), retired, nil))
	assert.False(
		t,
		arrives(request(other, "theirs", certificatesv1.CertificateApproved),
			v1alpha1.ClusterIdentitySpec{User: other.User()}, joined),
	)
}

func TestPublishedAddress(t *testing.T) {
	ca, key, err := cert.GenerateSelfSignedCertKey("hub", nil, nil)
	require.NoError(t, err)
	public := map[string]*corev1.ConfigMap{
		clusterInfo: {
			Data: map[string]string{"kubeconfig": `clusters: [{name: "", cluster: {server: "https://published"}}]`},
		},
		v1alpha1.RootCAConfigMap: {Data: map[string]string{v1alpha1.KeyCA: string(ca)}},
	}
	address, err := published(clusterimport.Address{}, public)
	require.NoError(t, err)
	assert.Equal(t, clusterimport.Address{Server: "https://published", CA: ca}, address)

	address, err = published(clusterimport.Address{Server: "https://given", CA: append(key, ca...)}, nil)
	require.NoError(t, err)
	assert.Equal(t, clusterimport.Address{Server: "https://given", CA: ca}, address)

	_, err = published(clusterimport.Address{}, nil)
	require.ErrorContains(t, err, "import.hubAPIServer")
	_, err = published(clusterimport.Address{CA: key}, public)
	require.ErrorContains(t, err, "import.caData")
}
