// Package autoaccept approves, without an operator, the CSRs of clusters that an operator has provided for: with a
// join token that accepts clusters, with a client id, or with an approval that the hub's controllers missed.
//
// It only ever gives away a name that auth.Holder finds free, and never replaces a holder. It also deletes the
// records of expired join tokens.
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
	"github.com/spokelet/spokelet/internal/membership/accept"
	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	// secretKeyPrefix marks a key of the loop that names a join token's Secret. Every other key names a cluster.
	secretKeyPrefix = "/"
	// keepExpired lets `spokectl token list` explain a token that has just stopped working.
	keepExpired = 24 * time.Hour
)

type controller struct {
	hub        *state.Hub
	clusters   *state.Shared[*clusterv1.ManagedCluster]
	identities *state.Shared[*v1alpha1.ClusterIdentity]
	requests   *state.Requests
	secrets    *state.Shared[*corev1.Secret]

	// byCredential maps each join token's Credential to the name of its Secret.
	byCredential sync.Map
	// counting keeps clusters that share a join token from updating its record at the same time.
	counting sync.Mutex
}

// New returns the controller's loop.
func New(hub *state.Hub) *reconcile.Loop {
	c := &controller{
		hub: hub, clusters: hub.Clusters(), identities: hub.Identities(), requests: hub.Requests(),
		secrets: state.WatchIn(hub, kube.Secrets, ocm.HubNamespace, jointoken.Selector),
	}
	// The loop's name is a label of the hub's metrics, so it does not follow the name of the package.
	options := reconcile.Options{Name: "invitation", Workers: 8, Log: hub.Log}
	loop := reconcile.New(options, func(ctx context.Context, key string) (time.Duration, error) {
		if secret, ok := strings.CutPrefix(key, secretKeyPrefix); ok {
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
		loop.Add(secretKeyPrefix + change.New.Name)
		switch record := jointoken.Parse(change.New); {
		case record == nil || record.Credential == "":
		case change.Deleted:
			c.byCredential.Delete(record.Credential)
		default:
			// A CSR can reach this controller before the record of its token does.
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
	// The name is given no HubUID. A holder that was recorded with one therefore counts until the
	// acceptance controller has retired it.
	name := auth.Name{
		Cluster: c.clusters.Get("", cluster), Identity: c.identities.Get("", cluster), Requests: c.requests.Of(cluster),
	}
	slices.SortFunc(name.Requests, auth.ByAge)
	for _, request := range name.Requests {
		if auth.Verdict(request.CSR) != nil {
			continue
		}
		switch by, denial := decide(name, request, c.tokenOf(request)); {
		case denial != "":
			return c.deny(ctx, request, denial)
		case by != none:
			if approved, err := c.approve(ctx, name, request, by); approved || err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *controller) deny(ctx context.Context, request auth.Request, message string) error {
	return c.requests.Answer(ctx, request, certificatesv1.CertificateDenied, v1alpha1.ReasonNotInvited, message)
}

// approve reserves the name and approves the request, unless a last check finds the name unavailable. It counts the
// use of a join token before it grants anything, so a crash can waste a use but never allow an extra one.
func (c *controller) approve(ctx context.Context, name auth.Name, request auth.Request, by credential) (bool, error) {
	if err := c.readNamespace(ctx, &name, by); err != nil {
		return false, err
	}
	if still, _ := decide(name, request, c.tokenOf(request)); still != by {
		return false, nil
	}
	reservation := accept.Reservation{For: request.Applicant()}
	var message string
	switch by {
	case clientID:
		message = "The agent has the cluster's client id."
	case certificate:
		message = "The agent has a certificate that was approved for this cluster."
	default:
		token, err := c.countUse(ctx, name, request)
		if token == nil {
			return false, err
		}
		reservation.Accept, reservation.Labels = true, token.Labels
		message = "Token " + token.ID + " admits the cluster."
	}
	if _, err := reservation.Write(ctx, c.hub.Client, name.Cluster); err != nil {
		return false, err
	}
	return true, c.requests.Answer(ctx, request, certificatesv1.CertificateApproved, v1alpha1.ReasonInvited, message)
}

// countUse counts a request as a use of its join token. It returns the token, or nil if that no longer allows it.
func (c *controller) countUse(ctx context.Context, name auth.Name, request auth.Request) (*jointoken.Record, error) {
	c.counting.Lock()
	defer c.counting.Unlock()
	token := c.tokenOf(request)
	switch by, denial := decide(name, request, token); {
	case denial != "":
		return nil, c.deny(ctx, request, denial)
	case by == none:
		return nil, nil
	case slices.Contains(token.UsedBy, request.Applicant()):
		return token, nil
	}
	token.Use(request.Applicant())
	saved, err := token.Save(ctx, c.hub.Client)
	if err != nil {
		return nil, fmt.Errorf("count a use of token %s: %w", token.ID, err)
	}
	c.secrets.Store(saved)
	return token, nil
}

// readNamespace adds to name what its namespace on the hub contains. That costs requests, so it is read only when
// a CSR is about to be approved, and only as far as it matters for the credential.
func (c *controller) readNamespace(ctx context.Context, name *auth.Name, by credential) error {
	cluster := name.Cluster.Name
	works := kube.Metadata(kube.ManifestWorks).On(c.hub.Client).In(cluster)
	if by != anyNameToken {
		leftover, err := works.List(ctx, kube.Selector{Labels: v1alpha1.LabelLeftBehind})
		name.EarlierWorks = len(leftover)
		return err
	}
	switch namespace, err := kube.Namespaces.On(c.hub.Client).Get(ctx, cluster); {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case namespace.Labels[clusterv1.ClusterNameLabelKey] != cluster:
		name.NamespaceInUse = true
		return nil
	}
	all, err := works.List(ctx, kube.Selector{})
	name.NamespaceInUse = len(all) > 0
	return err
}

// expire deletes a join token's record once the token has been expired for keepExpired.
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
