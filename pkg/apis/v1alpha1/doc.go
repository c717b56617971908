// Package v1alpha1 holds Spokelet's own resources, and the labels, annotations
// and conditions that it adds to those of Open Cluster Management.
//
// +groupName=spokelet.io
package v1alpha1

// Group is the API group of Spokelet's own resources.
const Group = "spokelet.io"
