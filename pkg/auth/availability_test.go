package auth

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// unanswered is a request that was made at second, with a key that is named after the agent.
func unanswered(agent string, second int64) Request {
	request := withKey(approved(agent, second))
	request.CSR.Status.Conditions = nil
	return request
}

func withKey(request Request) Request {
	request.Key = "key-" + request.Agent
	return request
}

func TestWhoMayTakeAName(t *testing.T) {
	type change = func(*Name)
	// The cluster was created at second 10, and has the UID "10".
	own := unanswered("new", 20)
	stored := func(r record) change { return func(n *Name) { n.Identity = &v1alpha1.ClusterIdentity{Spec: r} } }
	heldBy := func(agent string, keys ...string) change {
		return stored(record{User: userOf(agent), ClusterUID: "10", Keys: keys})
	}
	ofEarlierCluster := func(hub types.UID) change {
		return stored(record{User: userOf("old"), ClusterUID: "1", HubUID: hub})
	}
	retired := func(agent string) change { return stored(record{Retired: []string{userOf(agent)}}) }
	also := func(r Request) change { return func(n *Name) { n.Requests = append(n.Requests, withKey(r)) } }
	denied := func(agent, reason string) change {
		request := answered(agent, 15, certificatesv1.CertificateDenied)
		request.CSR.Status.Conditions[0].Reason = reason
		return also(request)
	}
	reserved := func(agent string) change {
		return func(n *Name) { n.Cluster.Annotations = ReservationFor(n.Cluster, unanswered(agent, 0).Applicant()) }
	}
	joined := func(status metav1.ConditionStatus) change {
		return func(n *Name) {
			n.Cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionJoined, Status: status}}
		}
	}
	noCluster := func(n *Name) { n.Cluster = nil }

	for name, test := range map[string]struct {
		changes []change
		// want is the answer for the request own, and forNew is that for an agent that has not asked yet.
		want, forNew Availability
		holder       string
	}{
		"new":           {nil, Free, Free, ""},
		"no cluster":    {[]change{noCluster}, NoCluster, Free, ""},
		"being deleted": {[]change{heldBy("old"), func(n *Name) { n.Cluster = deleting(n.Cluster) }}, Deleting, Deleting, ""},
		"retired":       {[]change{retired("new")}, Retired, Free, ""},

		"held":                       {[]change{heldBy("old")}, Held, Held, "old"},
		"the holder's key":           {[]change{heldBy("new", "key-new")}, Own, Held, "new"},
		"the holder's user only":     {[]change{heldBy("new", "other")}, Held, Held, "new"},
		"the holder's key only":      {[]change{heldBy("old", "key-new")}, Held, Held, "old"},
		"another is approved":        {[]change{also(approved("old", 15))}, Held, Held, "old"},
		"it is approved itself":      {[]change{also(approved("new", 15))}, Own, Held, "new"},
		"replaced, not yet recorded": {[]change{heldBy("new", "key-new"), also(issued("next", 15))}, Retired, Held, "next"},
		"a stock hub retires nobody": {[]change{also(issued("new", 14)), also(issued("next", 15))}, Held, Held, "next"},
		"joined a stock hub":         {[]change{joined(metav1.ConditionTrue)}, Held, Held, ""},
		"unjoined a stock hub":       {[]change{joined(metav1.ConditionFalse)}, Held, Held, ""},
		"joined, beside a record":    {[]change{joined(metav1.ConditionTrue), retired("old")}, Held, Held, ""},

		"created again":          {[]change{ofEarlierCluster("hub")}, Free, Free, ""},
		"restored":               {[]change{ofEarlierCluster("lost")}, Held, Held, "old"},
		"restored, cluster next": {[]change{ofEarlierCluster("lost"), noCluster}, NoCluster, Held, "old"},
		"the hub's UID unknown":  {[]change{ofEarlierCluster("hub"), func(n *Name) { n.HubUID = "" }}, Held, Held, "old"},

		"reserved":             {[]change{reserved("other")}, Reserved, Reserved, ""},
		"reserved and pending": {[]change{reserved("other"), also(unanswered("other", 25))}, Reserved, Reserved, ""},
		"reserved for itself":  {[]change{reserved("new")}, Free, Reserved, ""},
		"reserved and denied":  {[]change{reserved("other"), denied("other", "")}, FreeIfNamed, Free, ""},
		"reserved and retired": {[]change{reserved("other"), retired("other")}, Free, Free, ""},
		"reserved on a copy":   {[]change{reserved("other"), func(n *Name) { n.Cluster.UID = "copy" }}, Free, Free, ""},

		"leftover works":      {[]change{func(n *Name) { n.EarlierWorks = 1 }}, HasEarlierWorks, HasEarlierWorks, ""},
		"older than cluster":  {[]change{retired("old"), func(n *Name) { n.Cluster = createdAt(30) }}, FreeForOperator, Free, ""},
		"accepted beforehand": {[]change{func(n *Name) { n.Cluster.Spec.HubAcceptsClient = true }}, FreeIfNamed, Free, ""},
		"labelled":            {[]change{func(n *Name) { n.Cluster.Labels = map[string]string{"a": "b"} }}, FreeIfNamed, Free, ""},
		"namespace in use":    {[]change{func(n *Name) { n.NamespaceInUse = true }}, FreeIfNamed, Free, ""},
		"another asked first": {[]change{also(unanswered("other", 15))}, FreeIfNamed, Free, ""},
		"another asked later": {[]change{also(unanswered("other", 25))}, Free, Free, ""},
		"another's bad token": {[]change{denied("other", v1alpha1.ReasonNotInvited)}, Free, Free, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := Name{HubUID: "hub", Cluster: createdAt(10), Requests: []Request{own}}
			for _, change := range test.changes {
				change(&n)
			}
			holding := Holder(n)
			assert.Equal(t, test.want, holding.For(own))
			assert.Equal(t, test.forNew, holding.ForNewAgent())
			holder, _ := ParseUser(holding.User)
			assert.Equal(t, test.holder, holder.Agent)
		})
	}
}

func TestPendingRequests(t *testing.T) {
	byToken, renewal, shown := unanswered("a", 4), unanswered("b", 3), unanswered("c", 2)
	renewal.CSR.Spec.Username, shown.CSR.Spec.Username = renewal.User(), shown.User()
	shown.certified = time.Unix(1, 0)
	holding := Holder(Name{
		Cluster:  createdAt(1),
		Identity: &v1alpha1.ClusterIdentity{Spec: record{Retired: []string{userOf("retired")}}},
		Requests: []Request{byToken, renewal, shown, unanswered("retired", 5), approved("d", 6)},
	})
	assert.Equal(t, []Request{shown, byToken}, holding.Pending())
}
