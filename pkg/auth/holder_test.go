package auth

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"pgregory.net/rapid"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

type record = v1alpha1.ClusterIdentitySpec

func userOf(agent string) string { return Identity{Cluster: "east", Agent: agent}.User() }

func createdAt(second int64) *clusterv1.ManagedCluster {
	return &clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(second)), CreationTimestamp: metav1.Unix(second, 0)},
	}
}

func deleting(cluster *clusterv1.ManagedCluster) *clusterv1.ManagedCluster {
	cluster = cluster.DeepCopy()
	cluster.DeletionTimestamp = &cluster.CreationTimestamp
	return cluster
}

// answered is a request that was made and answered at second, and is not signed.
func answered(agent string, second int64, verdict certificatesv1.RequestConditionType) Request {
	csr := WithVerdict(&certificatesv1.CertificateSigningRequest{}, verdict, "", "")
	csr.Name, csr.CreationTimestamp = fmt.Sprint(agent, second), metav1.Unix(second, 0)
	csr.Status.Conditions[0].LastUpdateTime = csr.CreationTimestamp
	return Request{Identity: Identity{Cluster: "east", Agent: agent}, CSR: csr}
}

func approved(agent string, second int64) Request {
	return answered(agent, second, certificatesv1.CertificateApproved)
}

func issued(agent string, second int64) Request {
	request := approved(agent, second)
	request.CSR.Status.Certificate = []byte("signed")
	return request
}

func TestNextIdentity(t *testing.T) {
	first, second := createdAt(1), createdAt(10)
	held := func(agent string, by *clusterv1.ManagedCluster, retired ...string) (r record) {
		if agent != "" {
			r.User, r.ClusterUID = userOf(agent), by.UID
		}
		for _, agent := range retired {
			r.Retired = append(r.Retired, userOf(agent))
		}
		return r
	}
	type requests = []Request
	for name, test := range map[string]struct {
		before   record
		cluster  *clusterv1.ManagedCluster
		requests requests
		want     record
	}{
		"first certificate":             {record{}, first, requests{issued("a", 2)}, held("a", first)},
		"request before its cluster":    {record{}, first, requests{issued("a", 0)}, held("a", first)},
		"no cluster yet":                {record{}, nil, requests{issued("a", 2)}, record{}},
		"denied":                        {record{}, first, requests{answered("a", 2, certificatesv1.CertificateDenied)}, record{}},
		"request collected":             {held("a", first), first, nil, held("a", first)},
		"renewal":                       {held("a", first), first, requests{issued("a", 2), issued("a", 3)}, held("a", first)},
		"replacement":                   {held("a", first), first, requests{issued("b", 3), issued("a", 2)}, held("b", first, "a")},
		"replacement not signed":        {held("a", first), first, requests{approved("b", 3)}, held("a", first)},
		"renewal after the replacement": {held("a", first), first, requests{issued("b", 3), issued("a", 4)}, held("b", first, "a")},
		"earlier one not signed yet":    {record{}, first, requests{approved("a", 2), issued("b", 3)}, held("b", first, "a")},
		"retired one approved again":    {held("b", first, "a"), first, requests{issued("a", 9)}, held("b", first, "a")},
		"deleted":                       {held("a", first), nil, requests{approved("b", 3)}, held("", nil, "a", "b")},
		"deleted before any is signed":  {record{}, deleting(first), requests{approved("a", 2)}, held("", nil, "a")},
		"deleted and made again unseen": {held("a", first), second, requests{issued("a", 2), issued("b", 3), issued("c", 11)}, held("c", second, "a", "b")},
	} {
		assert.Equal(t, test.want, nextRecord(test.before, test.cluster, test.requests), name)
	}
}

// The hub sees only some states of a history, as after an outage.
func TestIdentityOverHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			now      int64
			stored   record
			cluster  *clusterv1.ManagedCluster
			requests []Request
			// lost holds each user that ever lost the name, and boundTo the cluster that each had.
			lost    = map[string]bool{}
			boundTo = map[string]types.UID{}
		)
		some := func(t *rapid.T) int {
			if len(requests) == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, len(requests)-1).Draw(t, "request")
		}
		t.Repeat(map[string]func(*rapid.T){
			"":       func(*rapid.T) { now++ },
			"create": func(*rapid.T) { cluster = createdAt(now) },
			"delete": func(*rapid.T) {
				if cluster == nil || cluster.DeletionTimestamp != nil {
					cluster = nil
				} else {
					cluster = deleting(cluster)
				}
			},
			"approve": func(t *rapid.T) {
				requests = append(requests, approved(rapid.StringMatching("[a-f]").Draw(t, "agent"), now))
			},
			"sign": func(t *rapid.T) { requests[some(t)].CSR.Status.Certificate = []byte("signed") },
			"collect": func(t *rapid.T) {
				i := some(t)
				requests = slices.Delete(requests, i, i+1)
			},
			"reconcile": func(t *rapid.T) {
				next := nextRecord(stored, cluster, requests)
				require.Equal(t, next, nextRecord(stored, cluster, rapid.Permutation(requests).Draw(t, "order")), "order matters")
				require.Equal(t, next, nextRecord(next, cluster, requests), "it does not settle")
				require.Subset(t, next.Retired, stored.Retired)
				if stored.User != "" && next.User != stored.User {
					lost[stored.User] = true
				}
				if next.User != "" {
					require.False(t, lost[next.User], "bound again")
					require.NotContains(t, next.Retired, next.User)
					require.True(t, cluster != nil && cluster.DeletionTimestamp == nil && cluster.UID == next.ClusterUID)
					if next.User != stored.User {
						require.True(t, slices.ContainsFunc(requests, func(r Request) bool {
							return r.User() == next.User && len(r.CSR.Status.Certificate) > 0
						}), "bound with no certificate")
						boundTo[next.User] = cluster.UID
					}
					require.Equal(t, boundTo[next.User], cluster.UID, "inherited by another cluster")
				}
				stored = next
			},
		})
	})
}

func TestKeysOfTheHolder(t *testing.T) {
	keyed := func(agent, key string, second int64) Request {
		request := issued(agent, second)
		request.Key = key
		return request
	}
	cluster := createdAt(1)
	requests := []Request{keyed("a", "1", 2), keyed("a", "2", 3), keyed("a", "3", 4)}
	held := nextRecord(record{}, cluster, requests)
	assert.Equal(t, []string{"2", "3"}, held.Keys)
	assert.Equal(t, held, nextRecord(held, cluster, requests))
	assert.Equal(t, held, nextRecord(held, cluster, nil), "CSRs are collected after an hour")

	replayed := keyed("a", "2", 5)
	replayed.CSR.Status.Conditions[0].Reason = v1alpha1.ReasonKeyProven
	assert.Equal(t, held, nextRecord(held, cluster, []Request{replayed}))
	assert.Equal(t, []string{"9"}, nextRecord(held, cluster, append(requests, keyed("b", "9", 6))).Keys)
	assert.Empty(t, nextRecord(held, nil, requests).Keys)
}

func TestRestoredRecord(t *testing.T) {
	released := record{User: userOf("a"), ClusterUID: "1"}
	held := nextRecordOnHub("first", released, createdAt(1), nil)
	assert.Equal(t, record{User: userOf("a"), ClusterUID: "1", HubUID: "first"}, held)
	assert.Empty(t, nextRecordOnHub("first", held, createdAt(2), nil).User, "made again on the same hub")
	assert.Empty(t, nextRecordOnHub("second", released, createdAt(2), nil).User, "no telling where it is from")
	assert.Equal(t, held, nextRecordOnHub("second", held, nil, nil))
	assert.Equal(t, held.User, nextRecordOnHub("", held, createdAt(2), nil).User, "the hub's UID is unknown")
	assert.Equal(t, record{User: userOf("a"), ClusterUID: "2", HubUID: "second"},
		nextRecordOnHub("second", held, createdAt(2), nil))
}
