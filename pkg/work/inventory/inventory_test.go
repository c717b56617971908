package inventory

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/object"
)

func TestCreationProofHoldsForOneObjectAndOneVersionOfTheInventory(t *testing.T) {
	stored := func(uid types.UID, version string) *workv1.AppliedManifestWork {
		return &workv1.AppliedManifestWork{ObjectMeta: metav1.ObjectMeta{UID: uid, ResourceVersion: version}}
	}
	id := object.ID{Resource: "configmaps", Namespace: "a", Name: "b"}
	proof := creationProof(stored("u", "1"), id)
	assert.Equal(t, proof, creationProof(stored("u", "1"), id))
	assert.NotEqual(t, proof, creationProof(stored("u", "2"), id))
	assert.NotEqual(t, proof, creationProof(stored("v", "1"), id))
	assert.NotEqual(t, proof, creationProof(stored("u", "1"), object.ID{Resource: "configmaps", Namespace: "ab"}))
}

func storedWith(record string, uids ...string) *workv1.AppliedManifestWork {
	stored := &workv1.AppliedManifestWork{}
	stored.Annotations = map[string]string{v1alpha1.AnnotationRecord: record}
	for _, uid := range uids {
		stored.Status.AppliedResources = append(stored.Status.AppliedResources, workv1.AppliedManifestResourceMeta{UID: uid})
	}
	return stored
}

func TestInventoryWithoutRecordCountsAsAdopted(t *testing.T) {
	for _, record := range []string{"", "{"} {
		assert.Equal(t, []Entry{{UID: "u", Origin: Adopted}}, EntriesOf(storedWith(record, "u")))
	}
}

func TestStoredRecordKeepsItsFormat(t *testing.T) {
	const record = `{"workUID":"w","generation":2,"kinds":["ConfigMap"],"executor":"e",` +
		`"adopted":["found","copy"],"copies":["copy"],"disposable":["found"]}`
	stored := storedWith(record, "made", "found", "copy")
	entries := EntriesOf(stored)
	assert.Equal(t, []Entry{
		{UID: "made"}, {UID: "found", Origin: Adopted, DeleteAdopted: true}, {UID: "copy", Origin: Copied},
	}, entries)
	assert.JSONEq(t, record, RecordOf(stored).encode(entries))
}

func TestAdoptedObjectsAreListedOnlyOnceRecorded(t *testing.T) {
	entries := []Entry{
		{UID: "made"}, {UID: "old", Origin: Adopted}, {UID: "new", Origin: Adopted}, {UID: "c", Origin: Copied},
	}
	assert.Equal(t, entries[:2], recorded(entries, storedWith(`{"adopted":["old"]}`)))
}

func TestOrigin(t *testing.T) {
	marked, markedAdopted := []object.Marker{{Key: "k"}}, []object.Marker{{Key: "k", Adopted: true}}
	for name, c := range map[string]struct {
		listings []Listing
		markers  []object.Marker
		want     Origin
	}{
		"unknown":                    {nil, nil, Adopted},
		"marked, but listed nowhere": {nil, marked, Copied},
		"copy of an adopted object":  {nil, markedAdopted, Adopted},
		"created by another work":    {[]Listing{{Own: true, Origin: Adopted}, {Own: true, Origin: Created}}, marked, Created},
		"a copy in another work":     {[]Listing{{Own: true, Origin: Copied}}, marked, Copied},
		"created by another agent":   {[]Listing{{Origin: Created}}, marked, Adopted},
	} {
		assert.Equal(t, c.want, originOf(c.listings, c.markers), name)
	}
}

func TestAnObjectServedByTwoGroupsKeepsItsOtherListing(t *testing.T) {
	x := newIndex()
	first, second := object.ID{Group: "a"}, object.ID{Group: "b"}
	x.open("inventory", "work", []Entry{{ID: first, UID: "u"}, {ID: second, UID: "u"}})
	x.drop("inventory", first)
	assert.Len(t, x.listings("u"), 1)
	x.close("inventory")
	assert.Empty(t, x.byUID)
	assert.Empty(t, x.own())
}

func TestListingAnObjectSettlesItsUnconfirmedWrite(t *testing.T) {
	x, id := newIndex(), object.ID{Name: "a"}
	x.open("inventory", "work", nil)
	x.setUnconfirmed("inventory", unconfirmedWrite{id: id, proofs: []string{"p"}, unread: true})
	assert.Len(t, x.unreadWrites("inventory"), 1)
	x.put("inventory", Entry{ID: id})
	x.setUnconfirmed("inventory", unconfirmedWrite{id: id, proofs: []string{"p"}})
	assert.Empty(t, x.unconfirmedProofs("inventory", id))
}
