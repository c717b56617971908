package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	gcev1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
	"github.com/spokelet/spokelet/test/fakegce"
	"github.com/spokelet/spokelet/test/harness"
)

const (
	gceProject = "shop"
	gceZone    = "europe-west1-b"
	gceImage   = "projects/images/global/images/family/base"
)

// gceRig is spokelet-gce on a hub, under its own service account, against a stand-in for Google.
type gceRig struct {
	*fakegce.Compute
	daemon *harness.Daemon
}

func startGCE(t *testing.T, hub *plane) gceRig {
	hub.kubectl(t, gceChart(t, "external: true"), "apply", "--server-side", "-f", "-")
	hub.kubectl(t, "", "wait", "--for=condition=Established", "crd/gcemachines.spokelet.io")
	kubeconfig, err := hub.KubeconfigFor("system:serviceaccount:spokelet-gce:spokelet-gce")
	require.NoError(t, err)
	g := gceRig{Compute: fakegce.NewCompute(t)}
	g.daemon = startDaemon(t, "spokelet-gce", "--compute-endpoint", g.URL, "--kubeconfig", kubeconfig, "--leader-elect",
		"--leader-id", "only", "--hub-apiserver", hub.URL, "--ca-data", base64.StdEncoding.EncodeToString(hub.CA),
		"--agent-image", "images.invalid/spokelet:v1", "--package-repository", "https://packages.invalid/v{minor}")
	awaitReady(t, g.daemon)
	return g
}

func gceChart(t *testing.T, values string) string {
	chart, err := loader.LoadDir(filepath.Join("..", "..", "manifests", "gce"))
	require.NoError(t, err)
	given, err := common.ReadValues([]byte(values))
	require.NoError(t, err)
	scope, err := util.ToRenderValues(chart, given, common.ReleaseOptions{Name: chart.Name(), IsInstall: true}, nil)
	require.NoError(t, err)
	files, err := engine.Engine{Strict: true}.RenderWithContext(t.Context(), chart, scope)
	require.NoError(t, err)
	documents := []string{string(chart.CRDObjects()[0].File.Data)}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		documents = append(documents, files[name])
	}
	return strings.Join(documents, "\n---\n")
}

func gceDeclared(name, cluster string, role gcev1.Role) *gcev1.GCEMachine {
	m := &gcev1.GCEMachine{Spec: gcev1.Spec{
		ClusterName: cluster, Role: role, KubernetesVersion: "1.34.3", Project: gceProject, Zone: gceZone,
		MachineType: "e2-medium", Image: gceImage,
	}}
	m.APIVersion, m.Kind, m.Name = "spokelet.io/v1alpha1", kube.GCEMachines.Kind, name
	if role == gcev1.ControlPlane {
		m.Spec.PodNetwork = &gcev1.PodNetwork{URL: "https://cni.invalid/cni.yaml", CIDR: "10.244.0.0/16"}
	}
	return m
}

// gceMachine is a GCEMachine on the shared hub.
type gceMachine struct {
	t    *testing.T
	name string
	uid  types.UID
}

func gceMachines() kube.Resource[*gcev1.GCEMachine] { return kube.GCEMachines.On(hub.client) }

func gceCreate(t *testing.T, m *gcev1.GCEMachine) gceMachine {
	t.Helper()
	created, err := gceMachines().Create(t.Context(), m)
	require.NoError(t, err)
	return gceMachine{t, m.Name, created.UID}
}

// gcePlane creates the control plane of a cluster of the same name.
func gcePlane(t *testing.T, name string) gceMachine {
	t.Helper()
	return gceCreate(t, gceDeclared(name, name, gcev1.ControlPlane))
}

// await waits for a reason of the Ready condition, with all of words in its message.
func (m gceMachine) await(reason string, words ...string) (got *gcev1.GCEMachine) {
	m.t.Helper()
	eventually(m.t, func(c *assert.CollectT) {
		var err error
		got, err = gceMachines().Get(m.t.Context(), m.name)
		require.NoError(c, err)
		ready := meta.FindStatusCondition(got.Status.Conditions, gcev1.ConditionReady)
		require.NotNil(c, ready)
		assert.Equal(c, got.Generation, ready.ObservedGeneration)
		assert.Equal(c, reason, ready.Reason, ready.Message)
		for _, word := range words {
			assert.Contains(c, ready.Message, word)
		}
	})
	return got
}

func (m gceMachine) patch(patch string, subresource ...string) error {
	_, err := gceMachines().Patch(m.t.Context(), m.name, types.MergePatchType, json.RawMessage(patch), subresource...)
	return err
}

// poke has the controller look at the instance now, rather than in minutes.
func (m gceMachine) poke() {
	require.NoError(m.t, m.patch(`{"metadata": {"annotations": {"poked": "`+rand.Text()+`"}}}`))
}

func (m gceMachine) delete() gceMachine {
	m.t.Helper()
	_, err := gceMachines().Delete(m.t.Context(), m.name, m.uid)
	require.NoError(m.t, err)
	return m
}

// awaitGone waits for the machine to go, and checks that it left no token.
func (m gceMachine) awaitGone() {
	m.t.Helper()
	gceAwaitAbsent(m.t, gceMachines(), m.name)
	assert.Nil(m.t, m.invitation())
	_, err := kube.Secrets.On(hub.client).In(gcev1.Namespace).Get(m.t.Context(), "gce-"+string(m.uid))
	assert.True(m.t, apierrors.IsNotFound(err), err)
}

func (m gceMachine) invitation() *jointoken.Record {
	records, err := jointoken.List(m.t.Context(), hub.client)
	require.NoError(m.t, err)
	for _, record := range records {
		if record.ID == "gce-"+string(m.uid) {
			return record
		}
	}
	return nil
}

func gceAwaitAbsent[T kube.Object](t *testing.T, resource kube.Resource[T], name string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		_, err := resource.Get(t.Context(), name)
		assert.True(c, apierrors.IsNotFound(err), "%s %s: %v", resource.Kind, name, err)
	})
}

// instance returns the one instance of a name.
func (g gceRig) instance(t *testing.T, name string) fakegce.Instance {
	t.Helper()
	instances := g.Instances(name)
	require.Len(t, instances, 1)
	return instances[0]
}

// gceInvitation runs a control plane's script, and returns the token that its agent would get.
func gceInvitation(t *testing.T, instance fakegce.Instance) string {
	t.Helper()
	host := fakegce.NewHost(t)
	_, err := host.Boot(instance.StartupScript())
	require.NoError(t, err)
	match := regexp.MustCompile(`"data":\{"kubeconfig":"([^"]+)"`).FindStringSubmatch(host.Read("applied.yaml"))
	require.NotNil(t, match)
	data, err := base64.StdEncoding.DecodeString(match[1])
	require.NoError(t, err)
	config, err := clientcmd.Load(data)
	require.NoError(t, err)
	return config.AuthInfos["bootstrap"].Token
}

// gceReview asks a control plane what it makes of a token.
func gceReview(t *testing.T, p *plane, token string) authenticationv1.TokenReviewStatus {
	t.Helper()
	reviews := kube.Type[*authenticationv1.TokenReview]{
		Group: authenticationv1.GroupName, Version: "v1", Kind: "TokenReview", Resource: "tokenreviews",
	}
	review, err := reviews.On(p.client).
		Create(t.Context(), &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}})
	require.NoError(t, err)
	return review.Status
}
