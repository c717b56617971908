package work

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// marker is a work's annotation on an object: "digest", "digest.seal", or
// "digest.adopted" on an object that no work created.
//
// The digest is of the manifest last applied, so a restart knows that nothing
// need be written. The seal proves, after a crash, that an object missing from
// the inventory was created by the work. It binds the object's identity to
// one version of the inventory, so it is void on a copy under another name,
// and everywhere once the inventory has been written again.
type marker struct {
	key          string
	digest, seal string
	adopted      bool
}

const (
	digestLength  = 20
	sealLength    = 16
	adoptedSuffix = "adopted"
)

func parseMarker(key, value string) marker {
	digest, seal, _ := strings.Cut(value, ".")
	if seal == adoptedSuffix {
		return marker{key: key, digest: digest, adopted: true}
	}
	return marker{key: key, digest: digest, seal: seal}
}

func (m marker) value() string {
	if m.adopted {
		return m.digest + "." + adoptedSuffix
	}
	return strings.TrimSuffix(m.digest+"."+m.seal, ".")
}

// markerKey and fieldManager depend on the work's name alone, so that a work
// from a hub's new address takes its objects over in place.
func markerKey(work string) string { return v1alpha1.MarkerPrefix + shortName(work) }

func fieldManager(work string) string { return "spokelet/" + shortName(work) }

func shortName(work string) string {
	const limit, suffix = validation.LabelValueMaxLength, 12
	if len(work) <= limit {
		return work
	}
	return work[:limit-suffix-1] + "_" + hash(work)[:suffix]
}

func sealOf(inventory *workv1.AppliedManifestWork, id objectID) string {
	return hash(string(inventory.UID), inventory.ResourceVersion, id.group, id.resource, id.namespace, id.name)[:sealLength]
}

func hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])
}

// recover enters an object in each inventory whose seal it bears, and which
// does not list it: the agent stopped, or lost the answer, after creating it.
func (a *Agent) recover(id objectID, version string, obj *observed) {
	for _, m := range obj.markers {
		if m.seal == "" {
			continue
		}
		for _, name := range a.ledger.marking(m.key) {
			if e, held := a.ledger.get(name, id); held && e.uid == obj.uid {
				continue
			}
			stored := a.inventories.Get("", name)
			if slices.Contains(a.ledger.expected(name, id), m.seal) || stored != nil && m.seal == sealOf(stored, id) {
				a.ledger.put(name, entry{objectID: id, version: version, uid: obj.uid})
				a.loop.Add(name)
			}
		}
	}
}

// isWorkManager reports whether a field manager is one that works apply under.
func isWorkManager(manager string) bool {
	return strings.HasPrefix(manager, fieldManager("")) || strings.HasPrefix(manager, workv1.DefaultFieldManager)
}

// pointer is the JSON Pointer to a label or an annotation.
func pointer(field, key string) string {
	return "/metadata/" + field + "/" + strings.ReplaceAll(key, "/", "~1")
}
