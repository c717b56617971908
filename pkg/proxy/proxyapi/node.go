package proxyapi

import infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"

// NodeReady reports whether a node that the agent has summarized is ready. A summary holds only the Ready condition.
func NodeReady(node infov1beta1.Node) bool {
	return len(node.Conditions) > 0 && node.Conditions[0].Status == "True"
}
