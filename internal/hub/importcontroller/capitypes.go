package importcontroller

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	capiGroup = "cluster.x-k8s.io"
	capiCRD   = "clusters." + capiGroup
)

var capiDefinitions = kube.Type[*capiDefinition]{
	Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
}

// capiDefinition has the fields that the hub reads from the CRD of Cluster API's Clusters.
type capiDefinition struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Versions []struct {
			Name    string `json:"name"`
			Served  bool   `json:"served"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
	Status struct {
		Conditions conditions `json:"conditions"`
	} `json:"status"`
}

// version returns the API version to watch, or "" if none that we know is served.
// It prefers the storage version, which needs no conversion webhook.
func (d *capiDefinition) version() (chosen string) {
	if d == nil || !d.Status.Conditions.isTrue("Established") {
		return ""
	}
	for _, v := range d.Spec.Versions {
		if v.Served && (v.Name == "v1beta1" || v.Name == "v1beta2") && (chosen == "" || v.Storage) {
			chosen = v.Name
		}
	}
	return chosen
}

// capiCluster has the fields that the hub reads from a Cluster API Cluster, in either version.
type capiCluster struct {
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		Conditions conditions `json:"conditions"`
		// ControlPlaneReady is in v1beta1, and Initialization in v1beta2.
		ControlPlaneReady bool `json:"controlPlaneReady"`
		Initialization    struct {
			ControlPlaneInitialized bool `json:"controlPlaneInitialized"`
		} `json:"initialization"`
	} `json:"status"`
}

// needsImport reports whether the Cluster's control plane is up, and no ClusterImport was ever created for it.
func (c *capiCluster) needsImport() bool {
	up := c.Status.ControlPlaneReady || c.Status.Initialization.ControlPlaneInitialized ||
		c.Status.Conditions.isTrue("ControlPlaneInitialized")
	return up && c.DeletionTimestamp == nil && c.Annotations[v1alpha1.AnnotationImportCreated] != string(c.UID)
}

// ownedByOther reports whether a ClusterImport belongs to an earlier Cluster of the same name.
func (c *capiCluster) ownedByOther(imp *v1alpha1.ClusterImport) bool {
	return slices.ContainsFunc(imp.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Cluster" && owner.UID != c.UID
	})
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

type conditions []condition

func (c conditions) isTrue(kind string) bool { return slices.Contains(c, condition{kind, "True"}) }
