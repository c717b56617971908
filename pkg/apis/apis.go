// Package apis is the Go API of Spokelet, and the only part of this module that other programs should import.
//
// The packages below it hold the types of Spokelet's resources, and the names of its labels, annotations and
// conditions. They hold no logic, and import nothing else from this module. After changing a type, run
// `make generate` to update its DeepCopy methods and its CRD.
package apis

import (
	"k8s.io/apimachinery/pkg/runtime"

	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	gcev1alpha1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

//go:generate go tool controller-gen object paths=./...

// AddToScheme registers all of Spokelet's resources with a scheme. The resources of Open Cluster Management, such
// as ManagedCluster and ManifestWork, are in the module open-cluster-management.io/api.
func AddToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, gcev1alpha1.AddToScheme, infov1beta1.AddToScheme)
	return builder.AddToScheme(scheme)
}
