package autoaccept

import (
	"crypto/ed25519"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func asking(t *testing.T, agent string, second int64) auth.Request {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	csr, err := auth.NewCSR(auth.Identity{Cluster: "east", Agent: agent}, key)
	require.NoError(t, err)
	csr.CreationTimestamp = metav1.Unix(second, 0)
	request, err := auth.ParseRequest(csr)
	require.NoError(t, err)
	return request
}

func answered(request auth.Request, verdict certificatesv1.RequestConditionType, reason string) auth.Request {
	request.CSR = auth.WithVerdict(request.CSR, verdict, reason, "")
	return request
}

func TestDecide(t *testing.T) {
	const id = "a client id of some length"
	own, rival := asking(t, "own", 20), asking(t, "rival", 15)
	require.NoError(t, auth.ProveClientID(own.CSR, id))
	rival.CSR.Annotations = own.CSR.Annotations
	key, err := auth.ClientKey(id)
	require.NoError(t, err)
	withID := map[string]string{v1alpha1.LabelClientKey: key}
	assert.False(t, rival.HasClientID(&clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Labels: withID}}),
		"a copied proof")

	batch, named := &jointoken.Record{
		Terms: jointoken.Terms{Uses: 2},
	}, &jointoken.Record{
		Terms: jointoken.Terms{Uses: 1, ClusterName: "east"},
	}
	spent := &jointoken.Record{Terms: named.Terms, Used: 1}
	halfDone := &jointoken.Record{Terms: batch.Terms, Used: 2, UsedBy: []auth.Applicant{own.Applicant()}}
	before := func(other auth.Request) func(*auth.Name) {
		return func(n *auth.Name) { n.Requests = []auth.Request{other, own} }
	}
	reserved := func(uid string, by auth.Request, retired ...string) func(*auth.Name) {
		return func(n *auth.Name) {
			n.Cluster.UID, n.Identity.Spec.Retired = "uid", retired
			n.Cluster.Annotations = map[string]string{"spokelet.io/claim": uid + " " + by.Key + " " + by.User()}
		}
	}
	free := func(*auth.Name) {}
	for title, test := range map[string]struct {
		change func(*auth.Name)
		token  *jointoken.Record
		want   credential
		denial string
	}{
		"no record":            {free, nil, none, ""},
		"a plain token":        {free, &jointoken.Record{}, none, ""},
		"named":                {free, named, namedToken, ""},
		"another name":         {free, &jointoken.Record{Terms: jointoken.Terms{ClusterName: "west"}}, none, "only the cluster"},
		"used up":              {free, spent, none, "used up"},
		"used up, its holder":  {func(n *auth.Name) { n.Identity.Spec.User = own.User() }, spent, none, ""},
		"spent before a crash": {func(n *auth.Name) { n.Cluster.Spec.HubAcceptsClient = true }, halfDone, namedToken, ""},
		"its key, a new name":  {free, &jointoken.Record{Terms: named.Terms, Used: 1, UsedBy: []auth.Applicant{{User: rival.User(), Key: own.Key}}}, none, "used up"},
		"batch":                {free, batch, anyNameToken, ""},
		"no cluster":           {func(n *auth.Name) { n.Cluster = nil }, named, none, ""},
		"being deleted":        {func(n *auth.Name) { n.Cluster.DeletionTimestamp = &metav1.Time{} }, named, none, ""},
		"held":                 {func(n *auth.Name) { n.Identity.Spec.User = rival.User() }, named, none, ""},
		"reserved":             {reserved("uid", rival), named, none, ""},
		"reserved and denied": {func(n *auth.Name) {
			reserved("uid", rival)(n)
			before(answered(rival, certificatesv1.CertificateDenied, "OperatorDenied"))(n)
		}, named, namedToken, ""},
		"reserved for itself":  {reserved("uid", own), named, namedToken, ""},
		"reserved on a copy":   {reserved("other", rival), named, namedToken, ""},
		"reserved and retired": {reserved("uid", rival, rival.User()), named, namedToken, ""},
		"about to be held":     {before(answered(rival, certificatesv1.CertificateApproved, "")), named, none, ""},
		"held on a stock hub": {func(n *auth.Name) {
			n.Cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionJoined}}
		}, named, none, ""},
		"used again": {func(n *auth.Name) {
			before(answered(rival, certificatesv1.CertificateApproved, ""))(n)
			n.Identity.Spec.Retired = []string{rival.User()}
		}, batch, anyNameToken, ""},
		"lay in wait": {func(n *auth.Name) {
			n.Identity.Spec.Retired, n.Cluster.CreationTimestamp = []string{rival.User()}, metav1.Unix(30, 0)
		}, batch, none, ""},
		"retired":                {func(n *auth.Name) { n.Identity.Spec.Retired = []string{own.User()} }, named, none, ""},
		"batch, asked for first": {before(rival), batch, none, ""},
		"batch, denied":          {before(answered(rival, certificatesv1.CertificateDenied, "OperatorDenied")), batch, none, ""},
		"batch, a failed try":    {before(answered(rival, certificatesv1.CertificateDenied, v1alpha1.ReasonNotInvited)), batch, anyNameToken, ""},
		"batch, labelled":        {func(n *auth.Name) { n.Cluster.Labels = map[string]string{"env": "prod"} }, batch, none, ""},
		"named, asked for first": {before(rival), named, namedToken, ""},
		"client id":              {func(n *auth.Name) { n.Cluster.Labels = withID }, nil, clientID, ""},
		"client id, held":        {func(n *auth.Name) { n.Cluster.Labels, n.Identity.Spec.User = withID, rival.User() }, nil, none, ""},
	} {
		n := auth.Name{
			Identity: &v1alpha1.ClusterIdentity{},
			Cluster:  &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(10, 0)}},
			Requests: []auth.Request{own},
		}
		test.change(&n)
		got, denial := decide(n, own, test.token)
		assert.Equal(t, test.want, got, title)
		assert.Contains(t, denial, test.denial, title)
		assert.Equal(t, test.denial == "", denial == "", title)
	}
}
