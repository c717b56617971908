// Package bundle says what a repository holds for each cluster: the question
// that the hub puts to the renderer, and its answer. It links no renderer.
package bundle

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spokelet/spokelet/internal/platform/task"
)

// Render is the task that answers a Request.
var Render = task.Kind[Request, Result]{Name: "render"}

// Request asks what clusters get from a folder.
type Request struct {
	// Name is the repository's, and starts each bundle's name.
	Name string
	// Dir is the top of the repository. Nothing outside it is read.
	Dir string
	// Paths are folders within Dir, or globs for them. The default is Dir itself.
	Paths []string
	// TargetNamespace is forced on all objects, as by namespace in a fleet.yaml.
	TargetNamespace string
	Clusters        []Cluster
	// Known lists the inputs whose Content the asker has, which are not rendered again.
	Known []string
	// Seed is the secret from which a chart's random values follow.
	Seed []byte
	// ChartCache is a folder that keeps downloaded charts between requests, if set.
	ChartCache string
	Charts     ChartAccess
}

// ChartAccess is how charts outside the repository are reached.
type ChartAccess struct {
	// Username and Password go only to URLs that URLRegex matches from their start.
	Username, Password, URLRegex string
	// CA is PEM, trusted besides the system's roots.
	CA []byte
}

// Result answers a Request. A fault of the repository that is not particular
// to some cluster is an error instead.
type Result struct {
	Bundles []Bundle
	// Contents has, by input, what was rendered.
	Contents map[string]Content
	// Barren lists the files of folders that are no bundles, because they only hold others, and each empty fleet.yaml.
	Barren []string
}

// Bundle is one application: a path, or a folder below one that has a fleet.yaml.
type Bundle struct {
	// Name is a DNS label, unique in the repository. Path is relative to its top.
	Name, Path string
	Labels     map[string]string
	DependsOn  []Dependency
	// MaxUnavailable bounds the clusters that a rollout may have unready at once.
	MaxUnavailable *intstr.IntOrString
	// Inputs has, by cluster, a digest of all that its Content follows from, and
	// of nothing else. A cluster in neither Inputs nor Errors is not to have the bundle.
	Inputs map[string]string
	// Errors has, by cluster, why it could not be rendered.
	Errors map[string]string
	// Notes name each field that is not supported and each file that was skipped.
	Notes []string
}

// Dependency names bundles that must be ready on a cluster first.
type Dependency struct {
	Name     string                `json:"name,omitempty"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Content is what a cluster gets of one bundle. It has at least one object.
type Content struct {
	Objects []Object
	// KeepResources leaves all objects on the cluster when the bundle goes.
	KeepResources bool
	// Files says of each YAML file that was read whether it gave anything.
	Files map[string]bool
}

// Object is one manifest, with its namespace filled in.
type Object struct {
	Group, Kind, Namespace, Name string
	// Resource is the kind's plural: from a CRD in the same input, else by the usual rule.
	Resource string
	Manifest json.RawMessage
	// Ignore has JSON pointers to the fields that the cluster may change.
	Ignore []string
	// Keep says that the object stays on the cluster when it is no longer delivered.
	Keep bool
}
