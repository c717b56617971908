package clusterimport

import (
	"bytes"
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

// Check returns why the import is refused, or else whether the cluster is a
// member under that name already. It changes nothing.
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
	return cluster != nil && cluster.Spec.HubAcceptsClient && meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined)
}

// records is what the hub knows that bears on an import.
type records struct {
	// cluster has the name that is asked for, or is nil.
	cluster    *clusterv1.ManagedCluster
	identities map[string]v1alpha1.ClusterIdentitySpec
	tokens     []*jointoken.Record
	// leftBehind counts the works of an earlier cluster of that name.
	leftBehind int
}

func (i Import) lookUp(ctx context.Context, found presence) (known records, err error) {
	if known.tokens, err = jointoken.List(ctx, i.Hub); err != nil {
		return known, fmt.Errorf("list the hub's tokens: %w", err)
	}
	if known.cluster, err = kube.ManagedClusters.On(i.Hub).Get(ctx, i.Agent.ClusterName); err != nil && !apierrors.IsNotFound(err) {
		return known, fmt.Errorf("read ManagedCluster %s: %w", i.Agent.ClusterName, err)
	}
	works, err := kube.Metadata(kube.ManifestWorks).On(i.Hub).In(i.Agent.ClusterName).List(ctx, kube.Selector{Labels: v1alpha1.LabelLeftBehind})
	if err != nil {
		return known, fmt.Errorf("list the works of %s: %w", i.Agent.ClusterName, err)
	}
	known.leftBehind = len(works)
	names := []string{i.Agent.ClusterName}
	for _, t := range []*trace{found.pending, found.issued} {
		if t != nil && t.Cluster != "" && !slices.Contains(names, t.Cluster) {
			names = append(names, t.Cluster)
		}
	}
	known.identities = map[string]v1alpha1.ClusterIdentitySpec{}
	for _, name := range names {
		if identity, err := kube.ClusterIdentities.On(i.Hub).Get(ctx, name); err == nil {
			known.identities[name] = identity.Spec
		} else if !apierrors.IsNotFound(err) {
			return known, fmt.Errorf("read ClusterIdentity %s: %w", name, err)
		}
	}
	return known, nil
}

func (r records) holds(t *trace) bool { return t != nil && r.identities[t.Cluster].User == t.User() }

func (r records) retired(t *trace) bool {
	return slices.Contains(r.identities[t.Cluster].Retired, t.User())
}

func (i Import) judge(found presence, known records) (member bool, err error) {
	if found.stock {
		return false, errors.New("the cluster runs the stock OCM agent (it has a Klusterlet): replace that with `spokectl join --takeover`, or remove it")
	}
	name, cluster := i.Agent.ClusterName, known.cluster
	if cluster != nil && cluster.DeletionTimestamp != nil {
		return false, fmt.Errorf("the hub is still deleting the cluster %s: wait until it is gone, or choose another name", name)
	}
	bound := cluster != nil && known.identities[name].User != "" && known.identities[name].ClusterUID == cluster.UID
	if bound && slices.ContainsFunc([]*trace{found.pending, found.issued}, func(t *trace) bool { return known.holds(t) && t.Cluster == name }) {
		return true, nil
	}
	if err := i.unattached(found, known); err != nil {
		return false, err
	}
	if bound || cluster != nil && (cluster.Labels[v1alpha1.LabelClientKey] != "" ||
		meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined) != nil) {
		return false, fmt.Errorf("the name %s belongs to another cluster: choose another, or detach that cluster first", name)
	}
	if known.leftBehind > 0 {
		return false, fmt.Errorf("an earlier cluster left works under the name %s, which this one would be sent: choose another, or see `spokectl get works --cluster %[1]s`", name)
	}
	for _, token := range known.tokens {
		if token.ID != i.TokenID && token.ClusterName == name && token.Used < token.Uses && time.Now().Before(token.Expires) {
			return false, fmt.Errorf("the name %s is promised to whoever has the token %s: choose another, or run `spokectl token revoke %[2]s`", name, token.ID)
		}
	}
	return false, nil
}

// unattached refuses a cluster that belongs elsewhere, or is on its way there.
// One that this hub has let go belongs nowhere.
func (i Import) unattached(found presence, known records) error {
	name, hub := i.Agent.ClusterName, i.Agent.Hub
	if t := found.issued; t != nil && !known.retired(t) {
		switch {
		case t.hub.Server != hub.Server && !known.holds(t):
			return errOtherHub
		case t.Cluster != name:
			return fmt.Errorf("the cluster belongs to this hub as %q: detach it first, or keep that name", t.Cluster)
		}
	}
	for _, t := range []*trace{found.pending, found.offered} {
		spent := t == nil || known.retired(t) || t == found.offered && found.issued != nil && (t.Cluster == "" || t.Cluster == found.issued.Cluster)
		switch {
		case spent:
		case t.Cluster != "" && t.Cluster != name:
			return fmt.Errorf("the cluster is joining a hub as %q: run `spokectl unjoin` on it first, or keep that name", t.Cluster)
		// An earlier try with the same name and CA had an address that has since been corrected.
		case t == found.offered && t.hub.Server != hub.Server && (t.Cluster == "" || !bytes.Equal(t.hub.CA, hub.CA)):
			return errOtherHub
		}
	}
	return nil
}
