package machine

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

var testHash = "sha256:" + strings.Repeat("a", 64)

// scene is a control plane that has joined, and its cluster.
type scene struct {
	plane   *v1alpha1.GCEMachine
	cluster *clusterv1.ManagedCluster
}

func sceneWith(change func(*scene)) scene {
	s := scene{plane: &v1alpha1.GCEMachine{
		ObjectMeta: metav1.ObjectMeta{Name: "plane", UID: "uid"},
		Spec:       v1alpha1.Spec{Role: v1alpha1.ControlPlane, ClusterName: "east", KubernetesVersion: "1.34.3"},
		Status:     v1alpha1.Status{Instance: &v1alpha1.Instance{Created: true, Joined: true, InternalIP: "192.0.2.1"}},
	}, cluster: &clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelMachine: "uid"}},
		Spec:       clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
		Status: clusterv1.ManagedClusterStatus{
			Conditions: []metav1.Condition{{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue}},
			ClusterClaims: []clusterv1.ManagedClusterClaim{
				{Name: v1alpha1.ClaimMachine, Value: "uid"}, {Name: v1alpha1.ClaimCAHash, Value: testHash},
			},
		},
	}}
	change(&s)
	return s
}

func TestWhichClusterAControlPlaneBrought(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*scene)
		want   bool
	}{
		"its own":                   {func(*scene) {}, true},
		"admitted, yet to report":   {func(s *scene) { s.cluster.Status.ClusterClaims, s.plane.Status.Instance.Joined = nil, false }, true},
		"none":                      {func(s *scene) { s.cluster = nil }, false},
		"only claims to be":         {func(s *scene) { s.cluster.Labels = nil }, false},
		"another machine's":         {func(s *scene) { s.cluster.Labels[v1alpha1.LabelMachine] = "other" }, false},
		"replaced by a stranger":    {func(s *scene) { s.cluster.Status.ClusterClaims = nil }, false},
		"replaced by one like ours": {func(s *scene) { s.cluster.Status.ClusterClaims[0].Value = "other" }, false},
	} {
		s := sceneWith(tc.change)
		assert.Equal(t, tc.want, createdBy(s.plane, s.cluster), name)
	}
}

func TestWhenANodeCanJoin(t *testing.T) {
	node := v1alpha1.Spec{ClusterName: "east", KubernetesVersion: "v1.34.1"}
	s := sceneWith(func(*scene) {})
	rival := &v1alpha1.GCEMachine{Spec: s.plane.Spec}
	at, why := endpointFor(node, []*v1alpha1.GCEMachine{rival, s.plane}, s.cluster)
	assert.Equal(t, endpoint{"192.0.2.1", testHash}, at)
	assert.Empty(t, why)

	for want, change := range map[string]func(*scene){
		"has joined as east yet": func(s *scene) { s.plane.Status.Instance.Joined = false },
		"is being deleted":       func(s *scene) { s.plane.DeletionTimestamp = new(metav1.Now()) },
		"lost its instance":      func(s *scene) { s.plane.Status.Instance.InternalIP = "" },
		"same minor":             func(s *scene) { s.plane.Spec.KubernetesVersion = "1.33.3" },
		"was deleted":            func(s *scene) { s.cluster = nil },
		"lacks the label":        func(s *scene) { s.cluster.Labels = nil },
		"not accepted":           func(s *scene) { s.cluster.Spec.HubAcceptsClient = false },
		"not Available":          func(s *scene) { s.cluster.Status.Conditions = nil },
		"no valid claim":         func(s *scene) { s.cluster.Status.ClusterClaims[1].Value += "\n" },
	} {
		s := sceneWith(change)
		at, why := endpointFor(node, []*v1alpha1.GCEMachine{s.plane}, s.cluster)
		assert.Zero(t, at)
		assert.Contains(t, why, want)
	}
}

func TestBackoffDoublesToItsLimit(t *testing.T) {
	for failures, want := range map[int32]time.Duration{1: 2 * time.Second, 2: 4 * time.Second, 9: 512 * time.Second, 10: maxBackoff, 1 << 30: maxBackoff} {
		assert.Equal(t, want, backoff(failures))
	}
}

// A release that changed the hash of an unchanged spec would replace every node.
func TestSpecHashIsStable(t *testing.T) {
	spec := v1alpha1.Spec{
		ClusterName: "east", Role: v1alpha1.Node, KubernetesVersion: "1.34.3", Project: "p", Zone: "z-a", MachineType: "m",
		Image: "i",
	}
	assert.Equal(t, "2a7a09c9ce5b7ddbd66b1a3ec8ff7dca", specHash(spec))
}
