// Package auth decides who is who between a hub and its clusters.
//
//   - identity.go, request.go and screen.go define an agent's certificate, and what makes a CSR for it well-formed.
//   - holder.go decides who holds a cluster's name, and who may take it. No other code decides that.
//   - clientid.go and shown.go check two proofs that can get a CSR approved without an operator.
//   - filter.go authenticates and authorizes each request to the agent's proxy and to the hub's gateway.
//
// Anyone with a join token can write any CSR, so only the fields that the API server sets say who submitted it.
package auth

import (
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// UserPrefix starts the user name and the groups of every agent.
	UserPrefix = "system:open-cluster-management:"
	// AgentsGroup is the group that all agents share.
	AgentsGroup = UserPrefix + "managed-clusters"
)

// Names that no cluster may have. The hub chart's admission policy repeats
// them, and a test keeps the two equal.
var (
	// ReservedNames would collide with a shared role, a group or a namespace.
	ReservedNames = []string{
		"addon", "bootstrap", "cluster", "default", "managed-clusters", "openshift", "registration", "work",
	}
	// ReservedPrefixes start the names of system namespaces.
	ReservedPrefixes = []string{"kube-", "open-cluster-management", "openshift-"}
)

// ValidateClusterName checks that name can be a namespace of its own on the hub.
func ValidateClusterName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("invalid cluster name %q: use 1 to 63 lower-case letters, digits and hyphens, "+
			"with no hyphen first or last", name)
	}
	if slices.Contains(ReservedNames, name) ||
		slices.ContainsFunc(ReservedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return fmt.Errorf("invalid cluster name %q: it is reserved for a role, group or namespace of the hub; "+
			"choose another", name)
	}
	return nil
}

// Identity is one agent of one cluster.
type Identity struct {
	Cluster string
	Agent   string
}

// ParseUser returns the identity that a user name stands for, if it is an agent's.
func ParseUser(user string) (Identity, bool) {
	rest, ok := strings.CutPrefix(user, UserPrefix)
	cluster, agent, _ := strings.Cut(rest, ":")
	if !ok || cluster == "" || agent == "" || strings.Contains(agent, ":") {
		return Identity{}, false
	}
	return Identity{Cluster: cluster, Agent: agent}, true
}

// User is the certificate's common name, to which the hub binds rights.
func (id Identity) User() string { return id.Group() + ":" + id.Agent }

// Group is shared by every certificate ever issued for the cluster's name, so
// the hub grants it nothing.
func (id Identity) Group() string { return UserPrefix + id.Cluster }

// AddOnGroup is the default group of one of the cluster's add-ons. The add-on's default user starts with it.
func (id Identity) AddOnGroup(addOn string) string {
	return UserPrefix + "cluster:" + id.Cluster + ":addon:" + addOn
}

// Subject is the subject of the agent's certificate.
func (id Identity) Subject() pkix.Name {
	return pkix.Name{CommonName: id.User(), Organization: []string{id.Group(), AgentsGroup}}
}
