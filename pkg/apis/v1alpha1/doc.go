// Package v1alpha1 holds Spokelet's own resources, and the labels, annotations
// and conditions that it adds to those of Open Cluster Management.
//
// +kubebuilder:object:generate=true
// +groupName=spokelet.io
package v1alpha1

// Group is the API group of Spokelet's own resources.
const Group = "spokelet.io"
