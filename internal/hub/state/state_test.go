package state

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

func TestAWatchIsSharedOnlyByThoseWhoAskForTheSame(t *testing.T) {
	hub := New(nil, zap.NewNop(), func(error) {})
	first := WatchIn(hub, kube.Secrets, "a", kube.OfClusters)
	assert.Same(t, first, WatchIn(hub, kube.Secrets, "a", kube.OfClusters))
	assert.NotSame(t, first, WatchIn(hub, kube.Secrets, "b", kube.OfClusters))
	assert.NotSame(t, first, WatchIn(hub, kube.Secrets, "a", kube.Named("one")))
	WatchIn(hub, kube.Metadata(kube.Secrets), "a", kube.OfClusters)
	assert.Len(t, hub.watches, 4, "another type takes a watch of its own, and displaces none")
}

func TestAJobWaitsForTheWatchesThatItAskedFor(t *testing.T) {
	hub := New(nil, zap.NewNop(), func(error) {})
	awaited := func(ask func()) (resources []string) {
		hub.AddController(func(*Hub) []*reconcile.Loop {
			ask()
			return nil
		})
		for key := range hub.asked {
			resources = append(resources, key.resource)
		}
		return resources
	}
	assert.ElementsMatch(t, []string{kube.CSRs.Resource, kube.ManifestWorks.Resource}, awaited(func() {
		hub.Requests()
		hub.Works()
	}))
	assert.Equal(t, []string{kube.CSRs.Resource}, awaited(func() { hub.Requests() }))
}
