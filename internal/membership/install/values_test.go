package install

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func with(set ...string) AgentValues {
	return AgentValues{Pods: Pods{Image: "image", Overrides: Overrides{Set: set}}, ClusterName: "c"}
}

func TestPodValues(t *testing.T) {
	values := with("kind=DaemonSet", "httpsProxy=http://proxy:3128", "imagePullSecrets[0].name=pull")
	values.Overrides.Files = []string{filepath.Join(t.TempDir(), "values.yaml")}
	require.NoError(
		t,
		os.WriteFile(values.Overrides.Files[0],
			[]byte("kind: Deployment\nnoProxy: .corp\ntolerations: [{operator: Exists}]\n"), 0o600),
	)
	pod := typed[appsv1.DaemonSet](t, agent(t, values), "DaemonSet", "spokelet").Spec.Template.Spec
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, pod.ImagePullSecrets)
	assert.Equal(t, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, pod.Tolerations)
	assert.Subset(t, pod.Containers[0].Env, []corev1.EnvVar{
		{Name: "HTTPS_PROXY", Value: "http://proxy:3128"}, {Name: "NO_PROXY", Value: "$(KUBERNETES_SERVICE_HOST),.corp"},
	})
	assert.True(t, *pod.Containers[0].SecurityContext.ReadOnlyRootFilesystem)
}

func TestBadOverrides(t *testing.T) {
	for set, want := range map[string]string{"kind=Job": "kind", "replcas=2": "replcas", "split": "KEY=VALUE", "httpsProxy=proxy": "httpsProxy"} {
		_, err := Agent(t.Context(), with(set))
		assert.ErrorContains(t, err, want)
	}
}

func TestRightsFollowTheValues(t *testing.T) {
	granted := func(release *Release, kind, name string) (words []string) {
		for _, rule := range typed[rbacv1.ClusterRole](t, release, kind, name).Rules {
			words = slices.Concat(words, rule.Verbs, rule.Resources, rule.ResourceNames)
		}
		return words
	}
	whole, narrow := agent(t, with()), agent(t, with("split=true,proxy.impersonate=false,work.clusterRole="))
	assert.Contains(t, granted(whole, "ClusterRole", "spokelet:proxy"), "impersonate")
	assert.NotContains(t, granted(narrow, "ClusterRole", "spokelet:proxy"), "impersonate")
	assert.Subset(t, granted(whole, "Role", "spokelet:registration"),
		[]string{ocm.AgentLock, ocm.HubSecret, v1alpha1.PendingSecret})
	assert.Contains(t, granted(narrow, "Role", "spokelet:work"), ocm.WorkLock)
	for _, obj := range narrow.Objects {
		assert.NotContains(t, obj.GetName(), "cluster-admin")
	}
}

// Otherwise a change of values would leave a pod running, or a right granted.
func TestWhatValuesLeaveOutCanBeRemoved(t *testing.T) {
	const monitoring = "monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboard=true"
	fullHub, err := Hub(t.Context(), HubValues{Pods: with(monitoring).Pods})
	require.NoError(t, err)
	bare := agent(t,
		AgentValues{Pods: Pods{External: true, Overrides: Overrides{Set: []string{"work.clusterRole="}}}, ClusterName: "c"})
	for full, least := range map[*Release]*Release{
		fullHub: hub(t), agent(t, with(monitoring)): bare, agent(t, with("split=true,kind=DaemonSet")): bare,
	} {
		always := map[string]bool{}
		for _, obj := range least.Objects {
			always[obj.GetKind()+obj.GetName()] = true
		}
		for _, obj := range full.Objects {
			if !always[obj.GetKind()+obj.GetName()] {
				assert.Contains(t, optionalKinds, obj.GroupVersionKind())
				assert.Equal(t, full.chart.Name, obj.GetLabels()[labelChart], obj.GetName())
			}
		}
	}
}
