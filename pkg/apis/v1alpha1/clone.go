package v1alpha1

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

// How a clone is noticed. A clone is a second agent that runs with a copy of a cluster's hub credential.
const (
	// ClaimInstanceSuffix ends the name of each instance claim in a ManagedCluster's
	// status. Each process of the agent keeps one, whose value is a random string
	// that the process chose. An agent that knows nothing of them drops them.
	ClaimInstanceSuffix = ".instance.spokelet.io"

	// ConditionCloned is True on a ManagedCluster while two agents keep replacing
	// each other's instance claim. It is absent otherwise.
	ConditionCloned = "Cloned"
	// ReasonDuplicateAgent is the reason of ConditionCloned.
	ReasonDuplicateAgent = "DuplicateAgent"

	// ClonedProblem and ClonedFix are what every report of a clone says.
	ClonedProblem = "two agents are running with this cluster's hub credential"
	ClonedFix     = "run `" + ClonedCommand + "` on the cluster that is the copy"
	// ClonedCommand removes a clone's agent and leaves the original's registration alone.
	ClonedCommand = "spokectl unjoin --local-only"
)

// ClonedRefusal tells a caller of the proxy why a cloned cluster does not answer.
func ClonedRefusal(cluster string) string {
	return "cluster " + cluster + " is not served, because " + ClonedProblem + ": " + ClonedFix
}

// IsCloned reports whether two agents are known to act as this cluster.
func IsCloned(cluster *clusterv1.ManagedCluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, ConditionCloned)
}

// InstanceClaims returns the values of a cluster's instance claims, by name.
func InstanceClaims(cluster *clusterv1.ManagedCluster) map[string]string {
	claims := map[string]string{}
	for _, claim := range cluster.Status.ClusterClaims {
		if strings.HasSuffix(claim.Name, ClaimInstanceSuffix) {
			claims[claim.Name] = claim.Value
		}
	}
	return claims
}
