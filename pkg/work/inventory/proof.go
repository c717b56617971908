package inventory

import (
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/work/live"
	"github.com/spokelet/spokelet/pkg/work/object"
)

const proofLength = 16

// creationProof is what a work writes into the marker of an object that it
// creates. The agent lists an object only after creating it, so a crash in
// between would leave the object looking adopted. The proof closes that gap.
//
// It ties the object's ID to one version of the inventory. So it is void on a
// copy under another name, and everywhere once the inventory is written again.
// A marker that was copied or restored therefore never gets an object deleted.
func creationProof(stored *workv1.AppliedManifestWork, id object.ID) string {
	parts := []string{string(stored.UID), stored.ResourceVersion, id.Group, id.Resource, id.Namespace, id.Name}
	return object.Hash(parts...)[:proofLength]
}

// MarkerFor returns the marker to write on an object along with the manifest
// that digest sums up. For an object that is about to be created, e has no UID.
func (inv *Inventory) MarkerFor(e Entry, digest string) object.Marker {
	marker := object.Marker{Key: object.MarkerKey(inv.Work), Digest: digest, Adopted: e.Origin == Adopted}
	stored := inv.Stored()
	if stored == nil || e.Origin != Created {
		return marker
	}
	listed := stored.Status.AppliedResources
	i, found := slices.BinarySearchFunc(listed, e.ID, func(l workv1.AppliedManifestResourceMeta, id object.ID) int {
		return object.FromIdentifier(l.ResourceIdentifier).Compare(id)
	})
	if !found || listed[i].UID != string(e.UID) {
		marker.CreationProof = creationProof(stored, e.ID)
	}
	return marker
}

// ListIfProven lists an object in each inventory whose creation proof it bears,
// and which lacks it. The agent created such an object, and then stopped or lost the answer.
func (s *Store) ListIfProven(api kube.API, obj *live.Object) {
	id := object.IDOf(api, obj.Namespace, obj.Name)
	for _, marker := range obj.Markers {
		if marker.CreationProof == "" {
			continue
		}
		for _, name := range s.index.withMarker(marker.Key) {
			if e, listed := s.index.get(name, id); listed && e.UID == obj.UID {
				continue
			}
			stored := s.Get(name)
			if stored != nil && marker.CreationProof == creationProof(stored, id) ||
				slices.Contains(s.index.unconfirmedProofs(name, id), marker.CreationProof) {
				s.index.put(name, Entry{ID: id, Version: api.Version, UID: obj.UID, Origin: Created})
				s.Wake(name)
			}
		}
	}
}
