package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/pkg/apis"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// TestStockGoClient uses only client-go and pkg/apis, as another Go program would.
func TestStockGoClient(t *testing.T) {
	t.Parallel()
	scheme := runtime.NewScheme()
	require.NoError(t, apis.AddToScheme(scheme))
	config := rest.CopyConfig(hub.Config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	require.NoError(t, err)
	repos := gentype.NewClientWithList("gitrepos", client, runtime.NewParameterCodec(scheme), ocm.HubNamespace,
		func() *v1alpha1.GitRepo { return &v1alpha1.GitRepo{} },
		func() *v1alpha1.GitRepoList { return &v1alpha1.GitRepoList{} })

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	name := nameOf(t)
	byName := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	watcher, err := repos.Watch(ctx, byName)
	require.NoError(t, err)
	defer watcher.Stop()
	next := func() (watch.EventType, *v1alpha1.GitRepo) {
		event, open := <-watcher.ResultChan()
		require.True(t, open, "the watch ended early")
		require.IsType(t, &v1alpha1.GitRepo{}, event.Object)
		return event.Type, event.Object.(*v1alpha1.GitRepo)
	}

	// The hub never fetches a paused GitRepo, so this one needs no Git server.
	spec := v1alpha1.GitRepoSpec{
		Repo: "https://127.0.0.1:1/none.git", Paused: true, Paths: []string{"apps"},
		Targets: []v1alpha1.Target{{ClusterName: name}},
	}
	repo := &v1alpha1.GitRepo{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	created, err := repos.Create(ctx, repo, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	require.NoError(t, err)
	assert.Equal(t, spec, created.Spec)

	list, err := repos.List(ctx, byName)
	require.NoError(t, err)
	require.Len(t, list.Items, 1)
	assert.Equal(t, created.UID, list.Items[0].UID)
	assert.Equal(t, spec, list.Items[0].Spec)

	eventType, seen := next()
	assert.Equal(t, watch.Added, eventType)
	assert.Equal(t, created.UID, seen.UID)
	for meta.FindStatusCondition(seen.Status.Conditions, v1alpha1.ConditionReady) == nil {
		_, seen = next()
	}
	ready := meta.FindStatusCondition(seen.Status.Conditions, v1alpha1.ConditionReady)
	assert.Equal(t, v1alpha1.ReasonPaused, ready.Reason)

	require.NoError(t, repos.Delete(ctx, name, metav1.DeleteOptions{}))
	for eventType != watch.Deleted {
		eventType, _ = next()
	}
}
