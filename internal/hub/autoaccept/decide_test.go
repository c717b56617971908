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
	assert.False(t, rival.HasClientID(&clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Labels: withID}}), "a copied proof")

	batch, named := &jointoken.Record{Terms: jointoken.Terms{Uses: 2}}, &jointoken.Record{Terms: jointoken.Terms{Uses: 1, ClusterName: "east"}}
	spent := &jointoken.Record{Terms: named.Terms, Used: 1}
	halfDone := &jointoken.Record{Terms: batch.Terms, Used: 2, Claims: []jointoken.Claim{jointoken.ClaimOf(own)}}
	before := func(other auth.Request) func(*name) { return func(n *name) { n.requests = []auth.Request{other, own} } }
	claimed := func(uid string, by auth.Request, retired ...string) func(*name) {
		return func(n *name) {
			n.cluster.UID, n.identity.Retired = "uid", retired
			n.cluster.Annotations = map[string]string{"spokelet.io/claim": uid + " " + by.Key + " " + by.User()}
		}
	}
	free := func(*name) {}
	for title, test := range map[string]struct {
		change func(*name)
		token  *jointoken.Record
		want   ground
		denial string
	}{
		"no record":            {free, nil, none, ""},
		"a plain token":        {free, &jointoken.Record{}, none, ""},
		"named":                {free, named, byName, ""},
		"another name":         {free, &jointoken.Record{Terms: jointoken.Terms{ClusterName: "west"}}, none, "only the cluster"},
		"used up":              {free, spent, none, "used up"},
		"used up, its holder":  {func(n *name) { n.identity.User = own.User() }, spent, none, ""},
		"spent before a crash": {func(n *name) { n.cluster.Spec.HubAcceptsClient = true }, halfDone, byName, ""},
		"its key, a new name":  {free, &jointoken.Record{Terms: named.Terms, Used: 1, Claims: []jointoken.Claim{{User: rival.User(), Key: own.Key}}}, none, "used up"},
		"batch":                {free, batch, byBatch, ""},
		"no cluster":           {func(n *name) { n.cluster = nil }, named, none, ""},
		"being deleted":        {func(n *name) { n.cluster.DeletionTimestamp = &metav1.Time{} }, named, none, ""},
		"held":                 {func(n *name) { n.identity.User = rival.User() }, named, none, ""},
		"claimed":              {claimed("uid", rival), named, none, ""},
		"claimed and denied": {func(n *name) {
			claimed("uid", rival)(n)
			before(answered(rival, certificatesv1.CertificateDenied, "OperatorDenied"))(n)
		}, named, byName, ""},
		"claimed for itself":  {claimed("uid", own), named, byName, ""},
		"claimed on a copy":   {claimed("other", rival), named, byName, ""},
		"claimed and retired": {claimed("uid", rival, rival.User()), named, byName, ""},
		"about to be held":    {before(answered(rival, certificatesv1.CertificateApproved, "")), named, none, ""},
		"held on a stock hub": {func(n *name) {
			n.cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionJoined}}
		}, named, none, ""},
		"used again": {func(n *name) {
			before(answered(rival, certificatesv1.CertificateApproved, ""))(n)
			n.identity.Retired = []string{rival.User()}
		}, batch, byBatch, ""},
		"lay in wait": {func(n *name) {
			n.identity.Retired, n.cluster.CreationTimestamp = []string{rival.User()}, metav1.Unix(30, 0)
		}, batch, none, ""},
		"retired":                {func(n *name) { n.identity.Retired = []string{own.User()} }, named, none, ""},
		"batch, asked for first": {before(rival), batch, none, ""},
		"batch, denied":          {before(answered(rival, certificatesv1.CertificateDenied, "OperatorDenied")), batch, none, ""},
		"batch, a failed try":    {before(answered(rival, certificatesv1.CertificateDenied, v1alpha1.ReasonNotInvited)), batch, byBatch, ""},
		"batch, labelled":        {func(n *name) { n.cluster.Labels = map[string]string{"env": "prod"} }, batch, none, ""},
		"named, asked for first": {before(rival), named, byName, ""},
		"client id":              {func(n *name) { n.cluster.Labels = withID }, nil, byClientID, ""},
		"client id, held":        {func(n *name) { n.cluster.Labels, n.identity.User = withID, rival.User() }, nil, none, ""},
	} {
		n := name{cluster: &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(10, 0)}}, requests: []auth.Request{own}}
		test.change(&n)
		got, denial := n.decide(own, test.token)
		assert.Equal(t, test.want, got, title)
		assert.Contains(t, denial, test.denial, title)
		assert.Equal(t, test.denial == "", denial == "", title)
	}
}
