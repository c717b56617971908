package accept

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

type csr = certificatesv1.CertificateSigningRequest

func user(agent string) string { return auth.Identity{Cluster: "c", Agent: agent}.User() }

func newKey(t *testing.T) crypto.Signer {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	return key
}

func request(t *testing.T, name, agent string, key crypto.Signer) *csr {
	t.Helper()
	c, err := auth.NewCSR(auth.Identity{Cluster: "c", Agent: agent}, key)
	require.NoError(t, err)
	c.Name, c.Spec.Username = name, "token"
	return c
}

func with(c *csr, edit func(*csr)) *csr {
	c = c.DeepCopy()
	edit(c)
	return c
}

func approved(c *csr) *csr { return auth.WithVerdict(c, certificatesv1.CertificateApproved, "", "") }
func denied(c *csr) *csr   { return auth.WithVerdict(c, certificatesv1.CertificateDenied, "No", "") }
func signed(c *csr) *csr {
	return with(approved(c), func(c *csr) { c.Status.Certificate = []byte("signed") })
}

// stored is what the hub has under the name.
type stored struct {
	cluster       *clusterv1.ManagedCluster
	identity      *v1alpha1.ClusterIdentity
	csrs          []*csr
	leftoverWorks int
	hub           types.UID
}

func (s stored) plan(options Options) (plan, error) {
	return makePlan(auth.Name{
		Cluster: s.cluster, Identity: s.identity, Requests: auth.ParseRequests(s.csrs),
		EarlierWorks: s.leftoverWorks, HubUID: s.hub,
	}, s.csrs, options)
}

func waitable(err error) bool {
	_, ok := errors.AsType[await.NotYet](err)
	return ok
}

func TestMakePlan(t *testing.T) {
	first, second := request(t, "first", "one", newKey(t)), request(t, "second", "two", newKey(t))
	namesake := request(t, "namesake", "one", newKey(t))
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "c", UID: "uid"}}
	joinedCluster, deleting := cluster.DeepCopy(), cluster.DeepCopy()
	joinedCluster.Status.Conditions = []metav1.Condition{
		{Type: clusterv1.ManagedClusterConditionJoined, Status: metav1.ConditionTrue},
	}
	deleting.DeletionTimestamp = new(metav1.Now())
	held := &v1alpha1.ClusterIdentity{Spec: v1alpha1.ClusterIdentitySpec{User: user("one"), ClusterUID: "uid"}}
	parsed, err := auth.ParseRequest(first)
	require.NoError(t, err)
	proven := &v1alpha1.ClusterIdentity{
		Spec: v1alpha1.ClusterIdentitySpec{User: user("one"), ClusterUID: "uid", Keys: []string{parsed.Key}},
	}
	stale := &v1alpha1.ClusterIdentity{Spec: v1alpha1.ClusterIdentitySpec{User: user("one"), ClusterUID: "earlier"}}
	recordedOn := func(hub types.UID) *v1alpha1.ClusterIdentity {
		identity := *proven
		identity.Spec.ClusterUID, identity.Spec.HubUID = "earlier", hub
		return &identity
	}
	retired := &v1alpha1.ClusterIdentity{Spec: v1alpha1.ClusterIdentitySpec{Retired: []string{user("one")}}}
	replaced := &v1alpha1.ClusterIdentity{
		Spec: v1alpha1.ClusterIdentitySpec{User: user("two"), ClusterUID: "uid", Retired: []string{user("one")}},
	}

	tests := map[string]struct {
		stored
		pick    string
		replace bool

		approve, unsigned []string
		replaces          string
		refusal           string
		waitable          bool
	}{
		"first request": {stored: stored{cluster, nil, []*csr{first}, 0, "hub"}, approve: []string{"first"}},
		"a copy of the request is no rival": {
			stored: stored{
				cluster, nil, []*csr{first, with(first, func(c *csr) { c.Name = "copy" })}, 0, "hub",
			},
			approve: []string{"copy", "first"},
		},
		"no cluster": {
			stored: stored{nil, nil, []*csr{first}, 0, "hub"}, refusal: "no cluster of this name", waitable: true,
		},
		"being deleted": {stored: stored{deleting, nil, []*csr{first}, 0, "hub"}, refusal: "being deleted"},
		"no request":    {stored: stored{cluster, nil, nil, 0, "hub"}, refusal: "no request to approve", waitable: true},
		"no request, and the holder's cluster was deleted": {
			stored: stored{cluster, stale, nil, 0, "hub"}, refusal: "no request to approve", waitable: true,
		},
		"denied": {
			stored: stored{cluster, nil, []*csr{denied(first)}, 0, "hub"}, refusal: "denied CSR first", waitable: true,
		},
		"wrong signer": {
			stored: stored{
				cluster, nil, []*csr{with(first, func(c *csr) { c.Spec.SignerName = "other" })}, 0, "hub",
			},
			refusal:  "its signer",
			waitable: true,
		},
		"submitted by an agent": {
			stored: stored{
				cluster, nil, []*csr{with(first, func(c *csr) { c.Spec.Username = auth.UserPrefix + "other:x" })}, 0, "hub",
			},
			pick:    "first",
			refusal: "an agent",
		},
		"two keys": {stored: stored{cluster, nil, []*csr{first, second}, 0, "hub"}, refusal: "--csr"},
		"two keys one name": {
			stored: stored{cluster, nil, []*csr{first, namesake}, 0, "hub"}, replace: true, refusal: "--csr",
		},
		"picked": {
			stored: stored{cluster, nil, []*csr{first, second}, 0, "hub"}, pick: "second", approve: []string{"second"},
		},
		"picked unknown": {
			stored: stored{cluster, held, []*csr{first}, 0, "hub"}, pick: "x", refusal: "no request named x", waitable: true,
		},
		"picked again": {stored: stored{cluster, held, []*csr{signed(first), second}, 0, "hub"}, pick: "first"},

		"taken":            {stored: stored{cluster, held, []*csr{second}, 0, "hub"}, refusal: "--replace"},
		"taken, same name": {stored: stored{cluster, held, []*csr{namesake}, 0, "hub"}, refusal: "--replace"},
		"taken, picked": {
			stored: stored{cluster, nil, []*csr{signed(first), second}, 0, "hub"}, pick: "second", refusal: "--replace",
		},
		"taken by an approval": {
			stored: stored{cluster, nil, []*csr{approved(first), second}, 0, "hub"}, refusal: "--replace",
		},
		"taken on a stock hub": {stored: stored{joinedCluster, nil, []*csr{second}, 0, "hub"}, refusal: "--replace"},
		"replace": {
			stored: stored{cluster, held, []*csr{second}, 0, "hub"}, replace: true, approve: []string{"second"},
			replaces: user("one"),
		},
		"replace with nothing": {
			stored: stored{cluster, held, nil, 0, "hub"}, replace: true, refusal: "no request", waitable: true,
		},
		"again without a CSR": {stored: stored{cluster, held, nil, 0, "hub"}},
		"again, still unsigned": {
			stored: stored{cluster, nil, []*csr{approved(first)}, 0, "hub"}, unsigned: []string{"first"},
		},
		"again, renewal pending": {
			stored: stored{cluster, held, []*csr{with(namesake, func(c *csr) { c.Spec.Username = user("one") })}, 0, "hub"},
		},

		"proven by its key":    {stored: stored{cluster, proven, []*csr{first}, 0, "hub"}, approve: []string{"first"}},
		"same name, other key": {stored: stored{cluster, proven, []*csr{namesake}, 0, "hub"}, refusal: "--replace"},
		"works left behind":    {stored: stored{cluster, nil, []*csr{first}, 2, "hub"}, refusal: "left 2 works"},
		"works handed on": {
			stored: stored{cluster, nil, []*csr{first}, 2, "hub"}, replace: true, approve: []string{"first"},
		},

		"restored": {
			stored: stored{cluster, recordedOn("other"), []*csr{second}, 0, "hub"}, refusal: "--replace",
		},
		"restored, its own key": {
			stored: stored{cluster, recordedOn("other"), []*csr{first}, 0, "hub"}, approve: []string{"first"},
		},
		"perhaps restored": {stored: stored{cluster, recordedOn("hub"), []*csr{second}, 0, ""}, refusal: "--replace"},
		"made again": {
			stored: stored{cluster, recordedOn("hub"), []*csr{second}, 0, "hub"}, approve: []string{"second"},
		},

		"retired": {
			stored: stored{cluster, retired, []*csr{first}, 0, "hub"}, replace: true, refusal: "never gets the name",
			waitable: true,
		},
		"retired beside a holder": {
			stored: stored{cluster, replaced, []*csr{namesake}, 0, "hub"}, refusal: "never gets the name", waitable: true,
		},
		"name used again": {
			stored: stored{cluster, retired, []*csr{signed(first), second}, 0, "hub"}, approve: []string{"second"},
		},
		"not yet retired": {
			stored: stored{cluster, stale, []*csr{signed(first), namesake, second}, 0, "hub"}, approve: []string{"second"},
		},
	}
	names := func(requests []auth.Request) (names []string) {
		for _, r := range requests {
			names = append(names, r.CSR.Name)
		}
		return names
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			plan, err := test.plan(Options{CSR: test.pick, Replace: test.replace})
			if test.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.refusal)
				assert.Equal(t, test.waitable, waitable(err), "worth waiting on")
			}
			assert.Equal(t, test.approve, names(plan.approve))
			assert.Equal(t, test.unsigned, names(plan.unsigned))
			assert.Equal(t, test.replaces, plan.replaces)
		})
	}
}

func TestRefusalQuotesRequestNames(t *testing.T) {
	cluster := &clusterv1.ManagedCluster{}
	csrs := []*csr{signed(request(t, "first", "one", newKey(t))), request(t, "x; y\x1b[2J", "two\x1b", newKey(t))}
	_, err := stored{cluster: cluster, csrs: csrs}.plan(Options{})
	require.ErrorContains(t, err, "deny 'x; y\ufffd[2J'")
	assert.NotContains(t, err.Error(), "\x1b")
}
