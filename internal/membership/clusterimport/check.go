package clusterimport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

var errOtherHub = errors.New("the cluster belongs to another hub: run `spokectl unjoin` on it first")

// Check returns an error if the import must be refused. Otherwise it reports whether the cluster has already joined
// this hub under that name. It changes nothing.
func (i Import) Check(ctx context.Context) (member bool, err error) {
	if err := auth.ValidateClusterName(i.Agent.ClusterName); err != nil {
		return false, err
	}
	if err := i.terms().Validate(); err != nil {
		return false, err
	}
	if err := i.Agent.Hub.plausible(i.Agent.External); err != nil {
		return false, err
	}
	found, err := inspect(ctx, i.Cluster)
	if err != nil {
		return false, err
	}
	known, err := i.lookUp(ctx, found)
	if err != nil {
		return false, err
	}
	if member, err := i.judge(found, known); member || err != nil {
		return member, err
	}
	return false, i.Agent.Hub.verify(ctx, "")
}

// Joined reports whether a cluster is accepted and its agent has checked in.
func Joined(cluster *clusterv1.ManagedCluster) bool {
	return cluster != nil && cluster.Spec.HubAcceptsClient &&
		meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined)
}

// records is what the hub has stored that matters for an import.
type records struct {
	// names has the name that is asked for, and any other name that the cluster's agent uses.
	names  map[string]auth.Name
	tokens []*jointoken.Record
}

func (i Import) lookUp(ctx context.Context, found presence) (known records, err error) {
	if known.tokens, err = jointoken.List(ctx, i.Hub); err != nil {
		return known, fmt.Errorf("list the hub's tokens: %w", err)
	}
	names := []string{i.Agent.ClusterName}
	for _, t := range []*trace{found.pending, found.issued} {
		if t != nil && t.Cluster != "" && !slices.Contains(names, t.Cluster) {
			names = append(names, t.Cluster)
		}
	}
	known.names = map[string]auth.Name{}
	for _, name := range names {
		if known.names[name], err = readName(ctx, i.Hub, name); err != nil {
			return known, err
		}
	}
	return known, nil
}

// readName reads what the hub has stored under a name. Whoever imports a cluster need not be allowed to read CSRs or
// the hub's UID: the hub checks the name again before it approves the agent's CSR.
func readName(ctx context.Context, hub *kube.Client, name string) (stored auth.Name, err error) {
	if stored.Cluster, err = kube.ManagedClusters.On(hub).Get(ctx, name); err != nil && !apierrors.IsNotFound(err) {
		return stored, fmt.Errorf("read ManagedCluster %s: %w", name, err)
	}
	if stored.Identity, err = kube.ClusterIdentities.On(hub).Get(ctx, name); err != nil && !apierrors.IsNotFound(err) {
		return stored, fmt.Errorf("read ClusterIdentity %s: %w", name, err)
	}
	if stored.HubUID, err = auth.ReadHubUID(ctx, hub); err != nil && !apierrors.IsForbidden(err) {
		return stored, err
	}
	csrs, err := kube.CSRs.On(hub).List(ctx, auth.CSRsOf(name))
	if err != nil && !apierrors.IsForbidden(err) {
		return stored, fmt.Errorf("list the CSRs of %s: %w", name, err)
	}
	leftover := kube.Selector{Labels: v1alpha1.LabelLeftBehind}
	works, err := kube.Metadata(kube.ManifestWorks).On(hub).In(name).List(ctx, leftover)
	if err != nil {
		return stored, fmt.Errorf("list the works of %s: %w", name, err)
	}
	stored.Requests, stored.EarlierWorks = auth.ParseRequests(csrs), len(works)
	return stored, nil
}

// holding says who holds the name that an agent's Secret mentions.
func (r records) holding(t *trace) auth.Holding { return auth.Holder(r.names[t.Cluster]) }

func (r records) retired(t *trace) bool { return r.holding(t).IsRetired(t.User()) }

// runs reports whether the cluster's agent has, or is asking for, a certificate for a user.
func (p presence) runs(user string) bool {
	return p.pending != nil && p.pending.User() == user || p.issued != nil && p.issued.User() == user
}

// judge makes Check's decision from what was read.
func (i Import) judge(found presence, known records) (member bool, err error) {
	if found.stock {
		return false, errors.New("the cluster runs the stock OCM agent (it has a Klusterlet): " +
			"replace that with `spokectl join --takeover`, or remove it")
	}
	name := i.Agent.ClusterName
	cluster, holding := known.names[name].Cluster, auth.Holder(known.names[name])
	availability := holding.ForNewAgent()
	if availability == auth.Deleting {
		return false, fmt.Errorf(
			"the hub is still deleting the cluster %s: wait until it is gone, or choose another name", name)
	}
	if cluster != nil && holding.Bound && found.runs(holding.Record.User) {
		return true, nil
	}
	if err := i.checkNotElsewhere(found, known); err != nil {
		return false, err
	}
	// An earlier attempt at this import may have got as far as reserving the name, or having its CSR approved.
	if found.runs(cmp.Or(holding.User, holding.ReservedFor.User)) {
		return false, nil
	}
	keptForClientID := cluster != nil && cluster.Labels[v1alpha1.LabelClientKey] != ""
	switch {
	case availability == auth.HasEarlierWorks:
		return false, fmt.Errorf("an earlier cluster left works under the name %s, which this one would be sent: "+
			"choose another, or see `spokectl get works --cluster %[1]s`", name)
	case availability != auth.Free || keptForClientID:
		return false, fmt.Errorf(
			"the name %s belongs to another cluster: choose another, or detach that cluster first", name)
	}
	// The name is free, but an import must not get ahead of a cluster that has its own join token for it.
	for _, token := range known.tokens {
		usable := token.Used < token.Uses && time.Now().Before(token.Expires)
		if token.ID != i.TokenID && token.ClusterName == name && usable {
			return false, fmt.Errorf("the name %s is promised to whoever has the token %s: "+
				"choose another, or run `spokectl token revoke %[2]s`", name, token.ID)
		}
	}
	return false, nil
}

// checkNotElsewhere refuses a cluster that has joined, or is joining, another hub or under another name.
// An agent that this hub has retired does not count.
func (i Import) checkNotElsewhere(found presence, known records) error {
	name, hub := i.Agent.ClusterName, i.Agent.Hub
	if t := found.issued; t != nil && !known.retired(t) {
		switch {
		case t.hub.Server != hub.Server && known.holding(t).User != t.User():
			return errOtherHub
		case t.Cluster != name:
			return fmt.Errorf("the cluster belongs to this hub as %q: detach it first, or keep that name", t.Cluster)
		}
	}
	for _, t := range []*trace{found.pending, found.offered} {
		switch {
		case t == nil || known.retired(t):
		// The agent has used this bootstrap Secret, and the certificate that it got was checked above.
		case t == found.offered && found.issued != nil && (t.Cluster == "" || t.Cluster == found.issued.Cluster):
		case t.Cluster != "" && t.Cluster != name:
			return fmt.Errorf(
				"the cluster is joining a hub as %q: run `spokectl unjoin` on it first, or keep that name", t.Cluster)
		// With the same name and CA, another address is an earlier attempt whose address has since been corrected.
		case t == found.offered && t.hub.Server != hub.Server && (t.Cluster == "" || !bytes.Equal(t.hub.CA, hub.CA)):
			return errOtherHub
		}
	}
	return nil
}
