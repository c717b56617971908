package work

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"
	"pgregory.net/rapid"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func TestConfigTakesEachSettingFromItsFirstMatch(t *testing.T) {
	target := func(namespace, name string) workv1.ResourceIdentifier {
		return workv1.ResourceIdentifier{Group: "apps", Resource: "deployments", Namespace: namespace, Name: name}
	}
	readOnly, createOnly := &workv1.UpdateStrategy{Type: "ReadOnly"}, &workv1.UpdateStrategy{Type: "CreateOnly"}
	feedback := []workv1.FeedbackRule{{Type: workv1.WellKnownStatusType}}
	options := []workv1.ManifestConfigOption{
		{ResourceIdentifier: target("prod", "w?b*"), UpdateStrategy: createOnly},
		{ResourceIdentifier: target("p*d", "web-*"), UpdateStrategy: readOnly},
		{ResourceIdentifier: target("*", "*"), UpdateStrategy: createOnly, FeedbackRules: feedback},
	}
	assert.Equal(t, config{strategy: readOnly, feedback: feedback}, configFor(options, objectID{"apps", "deployments", "prod", "web-1"}))
	assert.Equal(t, config{strategy: createOnly, feedback: feedback}, configFor(options, objectID{"apps", "deployments", "test", "web-1"}))
	assert.Zero(t, configFor(options, objectID{"", "deployments", "prod", "web-1"}))
}

func TestMarkerKeysAreValidAndDistinct(t *testing.T) {
	names := rapid.StringMatching(`[a-z]([a-z.-]{0,70}[a-z]){0,2}`)
	rapid.Check(t, func(t *rapid.T) {
		name := names.Draw(t, "name")
		assert.Empty(t, validation.IsQualifiedName(markerKey(name)))
		assert.LessOrEqual(t, len(fieldManager(name)), 128)
		assert.NotEqual(t, markerKey(name), markerKey(name+"x"))
	})
}

func TestSealHoldsForOneObjectAndOneVersionOfTheInventory(t *testing.T) {
	inventory := func(uid, version string) *workv1.AppliedManifestWork {
		return &workv1.AppliedManifestWork{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), ResourceVersion: version}}
	}
	id := objectID{"", "configmaps", "a", "b"}
	seal := sealOf(inventory("u", "1"), id)
	assert.Equal(t, seal, sealOf(inventory("u", "1"), id))
	assert.NotEqual(t, seal, sealOf(inventory("u", "2"), id))
	assert.NotEqual(t, seal, sealOf(inventory("v", "1"), id))
	assert.NotEqual(t, seal, sealOf(inventory("u", "1"), objectID{"", "configmaps", "ab", ""}))
}

func TestSavedCopyIsUsableOnlyForTheRecordedGeneration(t *testing.T) {
	work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{UID: "u", Generation: 2}}
	inventory := func(record string) *workv1.AppliedManifestWork {
		return &workv1.AppliedManifestWork{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationRecord: record}}}
	}
	const current = `{"workUID":"u","generation":2}`
	deleting, abandoned := inventory(current), inventory(current)
	deleting.DeletionTimestamp, abandoned.Status.EvictionStartTime = new(metav1.Now()), new(metav1.Now())

	assert.True(t, usable(work, inventory(current)))
	for _, other := range []*workv1.AppliedManifestWork{
		nil, deleting, abandoned, inventory(""), inventory(`{"workUID":"u","generation":3}`), inventory(`{"workUID":"v","generation":2}`),
	} {
		assert.False(t, usable(work, other), "%+v", other)
	}
}

func TestInventoryWithoutRecordCountsAsAdopted(t *testing.T) {
	inventory := &workv1.AppliedManifestWork{}
	inventory.Status.AppliedResources = []workv1.AppliedManifestResourceMeta{{UID: "u"}}
	assert.True(t, entriesOf(inventory)[0].adopted)
}

func TestFightsBackOff(t *testing.T) {
	now := time.Now()
	for repairs, want := range map[int]time.Duration{0: 0, freeRepairs - 1: 0, freeRepairs: firstTruce, freeRepairs + 1: 2 * firstTruce, 1000: maxTruce} {
		assert.Equal(t, want, (&drift{repairs: repairs, lastRepair: now}).wait(now), "after %d repairs", repairs)
	}
}

func TestAggregation(t *testing.T) {
	for _, c := range []struct {
		kind string
		of   []metav1.ConditionStatus
		want metav1.ConditionStatus
	}{
		{"Complete", []metav1.ConditionStatus{isTrue, isTrue}, isTrue},
		{"Complete", []metav1.ConditionStatus{isTrue, isUnknown}, isUnknown},
		{"Complete", []metav1.ConditionStatus{isUnknown, isFalse, isTrue}, isFalse},
		{"Progressing", []metav1.ConditionStatus{isFalse, isUnknown}, isUnknown},
		{"Progressing", []metav1.ConditionStatus{isUnknown, isTrue, isFalse}, isTrue},
	} {
		var manifests []workv1.ManifestCondition
		for _, status := range c.of {
			manifests = append(manifests, workv1.ManifestCondition{Conditions: []metav1.Condition{condition(c.kind, status, workv1.ConditionRuleEvaluated, "")}})
		}
		got := aggregate(manifests)
		require.Len(t, got, 1)
		assert.Equal(t, c.want, got[0].Status, "%s of %v", c.kind, c.of)
		assert.Equal(t, "ConditionRulesAggregated", got[0].Reason)
	}
}

func TestMergeKeepsTimesAndOthersConditions(t *testing.T) {
	then, now := metav1.Unix(1, 0), metav1.Unix(2, 0)
	at := func(when metav1.Time, kind string, is metav1.ConditionStatus, reason string) metav1.Condition {
		return metav1.Condition{Type: kind, Status: is, Reason: reason, LastTransitionTime: when}
	}
	old := workv1.ManifestWorkStatus{Conditions: []metav1.Condition{
		at(then, "Applied", isTrue, "A"), at(then, "Ready", isTrue, "B"), at(then, "Theirs", isTrue, "C"), at(then, "Green", isTrue, "ConditionRulesAggregated"),
	}}
	next := workv1.ManifestWorkStatus{Conditions: []metav1.Condition{condition("Applied", isTrue, "A", ""), condition("Ready", isFalse, "B", "")}}
	merged := merge(next, old, now)
	assert.Equal(t, []metav1.Condition{at(then, "Applied", isTrue, "A"), at(now, "Ready", isFalse, "B"), at(then, "Theirs", isTrue, "C")}, merged.Conditions)
	assert.True(t, sameStatus(merge(next, merged, metav1.Unix(3, 0)), merged))
}

func TestStatusNeverExceedsItsBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.SampledFrom([]string{"x", "<", "\x01", "é", "\u2028"}).Draw(t, "character"), rapid.IntRange(0, 2000).Draw(t, "length"))
		value := clip(text)
		require.True(t, utf8.ValidString(value))
		manifests := make([]workv1.ManifestCondition, rapid.IntRange(1, 1500).Draw(t, "manifests"))
		for i := range manifests {
			manifests[i].Conditions = []metav1.Condition{condition("Applied", isUnknown, "Reason", text)}
			manifests[i].Conditions[0].ObservedGeneration = 1 << 40
			manifests[i].StatusFeedbacks.Values = []workv1.FeedbackValue{{Name: "v", Value: workv1.FieldValue{Type: workv1.String, String: &value}}}
		}
		status := bounded(workv1.ManifestWorkStatus{Conditions: aggregate(manifests), ResourceStatus: workv1.ManifestResourceStatus{Manifests: manifests}}, 0)
		encoded, err := json.Marshal(merge(status, workv1.ManifestWorkStatus{}, metav1.Now()))
		require.NoError(t, err)
		assert.LessOrEqual(t, len(encoded), maxStatus)
	})
}
