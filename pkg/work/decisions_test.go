package work

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/inventory"
	"github.com/spokelet/spokelet/pkg/work/prune"
)

func TestSavedCopyIsUsableOnlyForTheRecordedGeneration(t *testing.T) {
	work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{UID: "u", Generation: 2}}
	storedWith := func(record string) *workv1.AppliedManifestWork {
		return &workv1.AppliedManifestWork{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationRecord: record}},
		}
	}
	const current = `{"workUID":"u","generation":2}`
	deleting, abandoned := storedWith(current), storedWith(current)
	deleting.DeletionTimestamp, abandoned.Status.EvictionStartTime = new(metav1.Now()), new(metav1.Now())

	assert.True(t, usable(work, storedWith(current)))
	for _, other := range []*workv1.AppliedManifestWork{
		nil, deleting, abandoned, storedWith(""), storedWith(`{"workUID":"u","generation":3}`), storedWith(`{"workUID":"v","generation":2}`),
	} {
		assert.False(t, usable(work, other), "%+v", other)
	}
}

func TestAbandonedPolicy(t *testing.T) {
	since := metav1.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)
	const asked, askedEarlier = "2027-01-01T12:00:00Z", "2026-12-31T12:00:00Z"
	byCommand, byCleanup := &prune.Policy{Trigger: prune.ByPruneCommand}, &prune.Policy{Trigger: prune.ByCleanup}
	for name, c := range map[string]struct {
		request                           string
		grace                             time.Duration
		hubAway, leftOver, deleted, early bool
		want                              *prune.Policy
		wait                              time.Duration
	}{
		"by default":                 {},
		"a user asks":                {request: asked, leftOver: true, want: byCommand},
		"the request has lapsed":     {request: askedEarlier},
		"the hub is away":            {request: asked, grace: time.Second, hubAway: true},
		"within the grace period":    {grace: 3 * time.Hour, wait: 2 * time.Hour},
		"after the grace period":     {grace: time.Hour, want: byCleanup},
		"left over by a restore":     {grace: time.Hour, leftOver: true},
		"the inventory is deleted":   {request: asked, deleted: true, want: &prune.OrphanAll},
		"the work was deleted early": {early: true, want: byCleanup},
	} {
		stored := &workv1.AppliedManifestWork{}
		stored.Annotations, stored.Status.EvictionStartTime = map[string]string{v1alpha1.AnnotationPrune: c.request}, &since
		if c.deleted {
			stored.DeletionTimestamp = &since
		}
		policy, wait := abandonedPolicy(stored, inventory.Record{LeftOver: c.leftOver}, abandonedFacts{
			deletedEarly: c.early, hubIsCurrent: !c.hubAway, gracePeriod: c.grace, now: since.Add(time.Hour),
		})
		assert.Equal(t, c.want, policy, name)
		assert.Equal(t, c.wait, wait, name)
	}
}
