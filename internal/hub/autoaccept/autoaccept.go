// Package autoaccept admits the clusters that an operator has provided for:
// by a token that accepts them, by a client id, or by an approval that the hub missed.
package autoaccept

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	// recordKey starts the loop's keys that name a token's Secret, not a cluster.
	recordKey = "/"
	// keepExpired lets `spokectl token list` explain a token that has just stopped working.
	keepExpired = 24 * time.Hour
)

type controller struct {
	hub        *state.Hub
	clusters   *state.Shared[*clusterv1.ManagedCluster]
	identities *state.Shared[*v1alpha1.ClusterIdentity]
	requests   *state.Requests
	secrets    *state.Shared[*corev1.Secret]

	// byCredential has the name of each token's Secret.
	byCredential sync.Map
	// spending keeps the uses of a batch from conflicting with each other.
	spending sync.Mutex
}

// New returns the job's loop.
func New(hub *state.Hub) *reconcile.Loop {
	c := &controller{
		hub: hub, clusters: hub.Clusters(), identities: hub.Identities(), requests: hub.Requests(),
		secrets: state.WatchIn(hub, kube.Secrets, ocm.HubNamespace, jointoken.Selector),
	}
	loop := reconcile.New(reconcile.Options{Name: "invitation", Workers: 8, Log: hub.Log}, func(ctx context.Context, key string) (time.Duration, error) {
		if secret, ok := strings.CutPrefix(key, recordKey); ok {
			return c.expire(ctx, secret)
		}
		return 0, c.reconcile(ctx, key)
	})
	c.requests.OnChange(loop.Add)
	c.clusters.OnChange(func(change kube.Change[*clusterv1.ManagedCluster]) { loop.Add(change.New.Name) })
	c.identities.OnChange(func(change kube.Change[*v1alpha1.ClusterIdentity]) { loop.Add(change.New.Name) })
	hub.Works().OnChange(func(change kube.Change[*worksummary.Work]) {
		// A request may have waited for an earlier cluster's works to go.
		if change.Deleted && change.New.Labels[v1alpha1.LabelLeftBehind] != "" {
			loop.Add(change.New.Namespace)
		}
	})
	c.secrets.OnChange(func(change kube.Change[*corev1.Secret]) {
		loop.Add(recordKey + change.New.Name)
		switch record := jointoken.Parse(change.New); {
		case record == nil || record.Credential == "":
		case change.Deleted:
			c.byCredential.Delete(record.Credential)
		default:
			if _, known := c.byCredential.Swap(record.Credential, change.New.Name); !known {
				for _, cluster := range c.requests.Unanswered() {
					loop.Add(cluster)
				}
			}
		}
	})
	return loop
}

func (c *controller) record(secret string) *jointoken.Record {
	if stored := c.secrets.Get(ocm.HubNamespace, secret); stored != nil {
		return jointoken.Parse(stored)
	}
	return nil
}

func (c *controller) tokenOf(request auth.Request) *jointoken.Record {
	credential := jointoken.CredentialOf(request.CSR)
	found, _ := c.byCredential.Load(credential)
	secret, _ := found.(string)
	if record := c.record(secret); record != nil && record.Credential == credential {
		return record
	}
	return nil
}

func (c *controller) reconcile(ctx context.Context, cluster string) error {
	n := name{cluster: c.clusters.Get("", cluster), requests: slices.SortedFunc(slices.Values(c.requests.Of(cluster)), auth.ByAge)}
	if identity := c.identities.Get("", cluster); identity != nil {
		n.identity = identity.Spec
	}
	for _, request := range n.requests {
		if auth.Verdict(request.CSR) != nil {
			continue
		}
		switch by, denial := n.decide(request, c.tokenOf(request)); {
		case denial != "":
			return c.requests.Answer(ctx, request, certificatesv1.CertificateDenied, v1alpha1.ReasonNotInvited, denial)
		case by != none:
			if admitted, err := c.admit(ctx, n, request, by); admitted || err != nil {
				return err
			}
		}
	}
	return nil
}

// admit spends the token before anything is granted, so a crash can lose a use but never add one.
func (c *controller) admit(ctx context.Context, n name, request auth.Request, by ground) (bool, error) {
	if inherits, err := c.inherits(ctx, request.Cluster, by); inherits || err != nil {
		return false, err
	}
	grant, message := jointoken.Grant{Claim: jointoken.ClaimOf(request)}, ""
	switch by {
	case byClientID:
		message = "The agent has the cluster's client id."
	case byCertificate:
		message = "The agent has a certificate that was approved for this cluster."
	default:
		token, err := c.spend(ctx, n, request)
		if token == nil {
			return false, err
		}
		grant.Accept, grant.Labels, message = true, token.Labels, "Token "+token.ID+" admits the cluster."
	}
	if _, err := grant.Write(ctx, c.hub.Client, n.cluster); err != nil {
		return false, fmt.Errorf("claim the name: %w", err)
	}
	return true, c.requests.Answer(ctx, request, certificatesv1.CertificateApproved, v1alpha1.ReasonInvited, message)
}

// spend returns the token, or nil if it no longer admits the request.
func (c *controller) spend(ctx context.Context, n name, request auth.Request) (*jointoken.Record, error) {
	c.spending.Lock()
	defer c.spending.Unlock()
	token := c.tokenOf(request)
	switch by, denial := n.decide(request, token); {
	case denial != "":
		return nil, c.requests.Answer(ctx, request, certificatesv1.CertificateDenied, v1alpha1.ReasonNotInvited, denial)
	case by == none:
		return nil, nil
	case slices.Contains(token.Claims, jointoken.ClaimOf(request)):
		return token, nil
	}
	token.Use(jointoken.ClaimOf(request))
	saved, err := token.Save(ctx, c.hub.Client)
	if err != nil {
		return nil, fmt.Errorf("count a use of token %s: %w", token.ID, err)
	}
	c.secrets.Store(saved)
	return token, nil
}

// inherits reports whether the name would give a cluster what was not meant for
// it: an earlier cluster's works or, for a batch, any namespace in use.
func (c *controller) inherits(ctx context.Context, cluster string, by ground) (bool, error) {
	selector := kube.Selector{Labels: v1alpha1.LabelLeftBehind}
	if by == byBatch {
		namespace, err := kube.Namespaces.On(c.hub.Client).Get(ctx, cluster)
		if apierrors.IsNotFound(err) {
			return false, nil
		} else if err != nil || namespace.Labels[clusterv1.ClusterNameLabelKey] != cluster {
			return true, err
		}
		selector = kube.Selector{}
	}
	works, err := kube.Metadata(kube.ManifestWorks).On(c.hub.Client).In(cluster).List(ctx, selector)
	return len(works) > 0, err
}

func (c *controller) expire(ctx context.Context, secret string) (time.Duration, error) {
	record := c.record(secret)
	if record == nil {
		return 0, nil
	}
	if left := time.Until(record.Expires.Add(keepExpired)); left > 0 {
		return left, nil
	}
	err := kube.Secrets.On(c.hub.Client).In(ocm.HubNamespace).DeleteUnchanged(ctx, record.Secret())
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, fmt.Errorf("delete the record of expired token %s: %w", record.ID, err)
	}
	return 0, nil
}
