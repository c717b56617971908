package agentchart

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

func find[T any](t *testing.T, release *install.Release, kind, name string) (out T) {
	t.Helper()
	i := slices.IndexFunc(release.Objects,
		func(obj *unstructured.Unstructured) bool { return obj.GetKind() == kind && obj.GetName() == name })
	require.NotEqual(t, -1, i, "%s %s", kind, name)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(release.Objects[i].Object, &out))
	return out
}

func settingsOf(t *testing.T, set ...string) (settings clusterimport.Settings) {
	t.Helper()
	hub, err := install.Hub(t.Context(),
		install.HubValues{Pods: install.Pods{Image: "own", Overrides: install.Overrides{Set: set}}})
	require.NoError(t, err)
	require.NoError(
		t,
		json.Unmarshal([]byte(find[corev1.ConfigMap](t, hub, "ConfigMap", clusterimport.SettingsName).Data["settings.json"]),
			&settings),
	)
	return settings
}

func TestAgentFollowsTheHubsValues(t *testing.T) {
	agent := settingsOf(
		t,
		"import.hubAPIServer=https://hub,import.caData=cGVt,import.values.replicas=2,import.values.priorityClassName=hubs",
	).Agent("east", "", false)
	assert.Equal(t, clusterimport.Address{Server: "https://hub", CA: []byte("pem")}, agent.Hub)
	agent.Token, agent.Values = "t", append(agent.Values,
		json.RawMessage(`{"priorityClassName": "imports", "clusterName": "west"}`))
	release, err := Render(t.Context(), agent, install.Overrides{})
	require.NoError(t, err)
	pods := find[appsv1.Deployment](t, release, "Deployment", "spokelet").Spec
	assert.EqualValues(t, 2, *pods.Replicas)
	assert.Equal(t, "imports", pods.Template.Spec.PriorityClassName)
	assert.Equal(t, "own", pods.Template.Spec.Containers[0].Image)
	assert.Contains(t, pods.Template.Spec.Containers[0].Command, "east")
	assert.Equal(t, "east",
		find[corev1.Secret](t, release, "Secret", ocm.BootstrapSecret).Annotations[clusterimport.AnnotationClusterName])

	assert.Equal(t, "other", settingsOf(t, "import.image=other").Agent("east", "", false).Image)
	external := settingsOf(t, "import.external=true")
	assert.True(t, external.Agent("east", "", false).External)
	assert.False(t, external.Agent("east", "given", false).External)
}

func TestErrorsQuoteNoAnswer(t *testing.T) {
	const hidden = "hunter2"
	for version, want := range map[string]string{hidden: "not that of a Kubernetes API server", "v1.20.1-" + hidden: "needs 1.22", "v1.34.0": "answered 500"} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/version" {
				fmt.Fprintf(w, `{"gitVersion": %q}`, version)
			} else {
				http.Error(w, hidden, http.StatusInternalServerError)
			}
		}))
		t.Cleanup(server.Close)
		ca := base64.StdEncoding.EncodeToString(
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
		_, err := Serve(t.Context(), clusterimport.TaskInput{
			Kubeconfig: fmt.Appendf(nil, `{clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}],
users: [{name: u, user: {token: t}}], contexts: [{name: x, context: {cluster: c, user: u}}], current-context: x}`, server.URL, ca),
			Agent: clusterimport.Agent{ClusterName: "east", External: true},
		})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), hidden)
	}
}
