package chart

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/spokelet/spokelet/internal/delivery/render/memo"
)

// betaOffSince is the first minor version whose new beta APIs are off by default.
const betaOffSince = 24

// lifetime is in minor versions. A removed of 0 means never.
type lifetime struct{ introduced, removed int }

// unlisted are the kinds that charts ask for and client-go does not have.
var unlisted = map[string]lifetime{
	"apiregistration.k8s.io/v1/APIService":        {introduced: 10},
	"autoscaling/v2beta1/HorizontalPodAutoscaler": {8, 25},
	"autoscaling/v2beta2/HorizontalPodAutoscaler": {12, 26},
	"policy/v1beta1/PodSecurityPolicy":            {10, 25},
}

var servedByMinor memo.Map[int, common.VersionSet]

// DefaultKubeVersion is the version that `helm template` assumes.
func DefaultKubeVersion() string { return common.DefaultCapabilities.KubeVersion.Version }

func capabilitiesOf(kubeVersion string) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(kubeVersion)
	if err != nil {
		return nil, fmt.Errorf("%w: %q must look like v1.34.2", ErrKubeVersion, kubeVersion)
	}
	minor, _ := strconv.Atoi(version.Minor)
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	served, err := servedByMinor.Get(minor, func() (common.VersionSet, error) { return served(minor), nil })
	capabilities.APIVersions = slices.Clone(served)
	return capabilities, err
}

// served lists what Kubernetes 1.minor serves by default, as group/version and
// group/version/Kind. `helm template` lists every version that there ever was.
func served(minor int) common.VersionSet {
	lifetimes := maps.Clone(unlisted)
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		value := reflect.New(goType).Interface()
		if _, isObject := value.(metav1.Object); !isObject || strings.Contains(kind.Version, "alpha") {
			continue
		}
		var life lifetime
		if v, ok := value.(interface{ APILifecycleIntroduced() (int, int) }); ok {
			_, life.introduced = v.APILifecycleIntroduced()
		}
		if v, ok := value.(interface{ APILifecycleRemoved() (int, int) }); ok {
			_, life.removed = v.APILifecycleRemoved()
		}
		if !strings.Contains(kind.Version, "beta") || life.removed > 0 && life.introduced < betaOffSince {
			lifetimes[kind.GroupVersion().String()+"/"+kind.Kind] = life
		}
	}
	names := sets.New[string]()
	for name, life := range lifetimes {
		if life.introduced <= minor && (life.removed == 0 || minor < life.removed) {
			names.Insert(name, path.Dir(name))
		}
	}
	return sets.List(names)
}
