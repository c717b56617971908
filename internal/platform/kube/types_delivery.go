package kube

import "github.com/spokelet/spokelet/pkg/apis/v1alpha1"

// The owners of works.
var (
	Deliveries = Type[*v1alpha1.Delivery]{
		Group: v1alpha1.Group, Version: "v1alpha1", Kind: "Delivery", Resource: "deliveries",
	}
	GitRepos = Type[*v1alpha1.GitRepo]{Group: v1alpha1.Group, Version: "v1alpha1", Kind: "GitRepo", Resource: "gitrepos"}
)
