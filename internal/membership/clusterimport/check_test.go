package clusterimport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func TestJudge(t *testing.T) {
	here := Address{Server: "https://here", CA: []byte("ours")}
	alias, there := Address{Server: "https://alias", CA: here.CA}, Address{Server: "https://there", CA: []byte("theirs")}
	agent := func(cluster, name string, hub Address) *trace {
		return &trace{Identity: auth.Identity{Cluster: cluster, Agent: name}, hub: hub}
	}
	user := func(cluster string) string { return auth.Identity{Cluster: cluster, Agent: "a"}.User() }
	east := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{UID: "1"}}
	stored := func(name string, cluster *clusterv1.ManagedCluster, spec v1alpha1.ClusterIdentitySpec) records {
		identity := &v1alpha1.ClusterIdentity{Spec: spec}
		return records{names: map[string]auth.Name{name: {HubUID: "hub", Cluster: cluster, Identity: identity}}}
	}
	named := func(name auth.Name) records { return records{names: map[string]auth.Name{"east": name}} }
	held := stored("east", east, v1alpha1.ClusterIdentitySpec{User: user("east"), ClusterUID: "1"})
	west := stored("west", east, v1alpha1.ClusterIdentitySpec{User: user("west"), ClusterUID: "1"})
	detached := stored("west", nil, v1alpha1.ClusterIdentitySpec{Retired: []string{user("west")}})
	backup := v1alpha1.ClusterIdentitySpec{User: user("east"), ClusterUID: "0", HubUID: "lost"}
	reserved := metav1.ObjectMeta{
		UID: "1", Annotations: auth.ReservationFor(east, auth.Applicant{User: user("east"), Key: "k"}),
	}
	invited := func(id string, used int, life time.Duration) records {
		return records{
			tokens: []*jointoken.Record{
				{ID: id, Terms: jointoken.Terms{ClusterName: "east", Uses: 1}, Used: used, Expires: time.Now().Add(life)},
			},
		}
	}
	marked := func(meta metav1.ObjectMeta) records {
		return named(auth.Name{Cluster: &clusterv1.ManagedCluster{ObjectMeta: meta}})
	}

	for name, c := range map[string]struct {
		found   presence
		known   records
		member  bool
		refusal string
	}{
		"new":                       {},
		"created beforehand":        {known: named(auth.Name{Cluster: east})},
		"stock":                     {found: presence{stock: true}, refusal: "stock OCM"},
		"member":                    {found: presence{issued: agent("east", "a", alias)}, known: held, member: true},
		"about to be a member":      {found: presence{pending: agent("east", "a", Address{})}, known: held, member: true},
		"name held":                 {known: held, refusal: "belongs to another cluster"},
		"name held by a namesake":   {found: presence{issued: agent("east", "b", here)}, known: held, refusal: "belongs to another cluster"},
		"name kept for a client id": {known: marked(metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelClientKey: "k"}}), refusal: "belongs to another cluster"},
		"name restored":             {known: stored("east", east, backup), refusal: "belongs to another cluster"},
		"name partly restored":      {known: stored("east", nil, backup), refusal: "belongs to another cluster"},
		"member, restored":          {found: presence{issued: agent("east", "a", here)}, known: stored("east", east, backup), member: true},
		"name reserved":             {known: marked(reserved), refusal: "belongs to another cluster"},
		"name reserved for it":      {found: presence{pending: agent("east", "a", Address{})}, known: marked(reserved)},
		"name being deleted":        {known: marked(metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}), refusal: "still deleting"},
		"name with works":           {known: named(auth.Name{EarlierWorks: 1}), refusal: "left works"},
		"name promised":             {known: invited("other", 0, time.Hour), refusal: "token revoke other"},
		"own token":                 {known: invited("own", 0, time.Hour)},
		"spent token":               {known: invited("other", 1, time.Hour)},
		"expired token":             {known: invited("other", 0, -time.Hour)},
		"other name":                {found: presence{issued: agent("west", "a", alias)}, known: west, refusal: `this hub as "west"`},
		"other hub":                 {found: presence{issued: agent("east", "a", there)}, refusal: "another hub"},
		"hub made anew":             {found: presence{issued: agent("east", "a", here)}},
		"detached":                  {found: presence{issued: agent("west", "a", alias), offered: agent("west", "", alias)}, known: detached},
		"detached, and imported":    {found: presence{issued: agent("west", "a", here), offered: agent("north", "", here)}, known: detached, refusal: `as "north"`},
		"asking under another name": {found: presence{pending: agent("west", "a", Address{})}, refusal: `as "west"`},
		"imported, not yet running": {found: presence{offered: agent("west", "", here)}, refusal: `as "west"`},
		"imported by another hub":   {found: presence{offered: agent("east", "", there)}, refusal: "another hub"},
		"joined to another address": {found: presence{offered: agent("", "", alias)}, refusal: "another hub"},
		"corrected address":         {found: presence{offered: agent("east", "", alias)}},
	} {
		t.Run(name, func(t *testing.T) {
			member, err := Import{Agent: Agent{ClusterName: "east", Hub: here}, TokenID: "own"}.judge(c.found, c.known)
			if c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
			assert.Equal(t, c.member, member)
		})
	}
}

func TestPlausibleAddresses(t *testing.T) {
	for server, want := range map[string][2]bool{ // for a pod, and for an external agent
		"https://hub.example.com:6443":                 {true, true},
		"https://kubernetes.example.com":               {true, true},
		"https://127.0.0.1:6443":                       {false, true},
		"https://[::1]":                                {false, true},
		"https://LocalHost.":                           {false, true},
		"https://kubernetes.default.svc":               {false, false},
		"https://kubernetes.default.svc.cluster.local": {false, false},
		"http://hub.example.com":                       {false, false},
		"":                                             {false, false},
	} {
		address := Address{Server: server}
		assert.Equal(t, want, [2]bool{address.plausible(false) == nil, address.plausible(true) == nil}, server)
	}
}
