package kube

import gcev1alpha1 "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"

// GCEMachines is served only by a hub that has the chart of spokelet-gce installed.
var GCEMachines = Type[*gcev1alpha1.GCEMachine]{
	Group: "spokelet.io", Version: "v1alpha1", Kind: "GCEMachine", Resource: "gcemachines",
}
