package clusterimport

import (
	"cmp"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// ClusterName returns the name that an imported cluster gets on the hub.
func ClusterName(imp *v1alpha1.ClusterImport) string { return cmp.Or(imp.Spec.ClusterName, imp.Name) }
