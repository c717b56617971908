// Package accept carries out an operator's decision to accept or deny a cluster. It works on a stock OCM hub too.
//
// Accepting takes these steps: decide which CSRs to approve (plan.go), reserve the name (reserve.go), approve the
// CSRs, set hubAcceptsClient, wait for the certificate, and see that the new holder is recorded (record.go).
// auth.Holder decides whether the name is available, and a holder loses it only if Options.Replace is set.
// Every step can be repeated, so running accept again completes a run that was interrupted.
//
// The package prints nothing. Its functions return what they did, even when they also return an error.
package accept

import (
	"context"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// DefaultSignTimeout is the usual value of Options.SignTimeout.
const DefaultSignTimeout = 15 * time.Second

// Options say which clusters to accept, and how.
type Options struct {
	Clusters []string
	// CSR names the CSR to approve, for when several applicants ask for the name.
	CSR string
	// Only, if set, must be true of every CSR that would be approved. Otherwise none is.
	Only func(*certificatesv1.CertificateSigningRequest) bool
	// Replace allows taking the name from its holder, who can never get it back.
	Replace bool
	// Wait makes Accept wait for a request if there is none yet. It must be set to call WaitAvailable.
	Wait bool
	// DryRun makes Accept return what it would do, and write nothing.
	DryRun bool
	// SignTimeout is how long the hub may take to sign an approved CSR.
	SignTimeout time.Duration
	// Progress, if set, is told what a cluster is waiting for. It is called from the goroutine that waits.
	Progress func(cluster, step string)
	// Answered, if set, is called once a cluster's CSRs are denied or approved, before the waits that follow.
	Answered func(Result)
}

// Result is what Accept did for one cluster.
type Result struct {
	Cluster string
	// Denied has the CSRs of an applicant whose reservation was replaced.
	Denied []DeniedCSR
	// Approved names the CSRs that were approved. It is empty if the holder was only accepted again.
	Approved []string
	// Warnings are things that the operator should know although the cluster was accepted.
	Warnings []string

	// newHeartbeat is set if the holder was replaced. It passes once the new agent has sent a heartbeat.
	newHeartbeat func() error
}

// Session accepts the clusters of one Options. They share its watches, and may be accepted concurrently.
type Session struct {
	options Options
	hub     *kube.Client
	watcher *await.Watcher

	clusters      *kube.Cache[*clusterv1.ManagedCluster]
	identities    *kube.Cache[*v1alpha1.ClusterIdentity]
	csrs          *kube.Cache[*certificatesv1.CertificateSigningRequest]
	leftoverWorks map[string]int // by cluster
	// hubUID is empty if the user may not read it.
	hubUID types.UID
	// stockHub is true if the hub does not serve ClusterIdentities.
	stockHub bool
}

// Start reads what accepting needs from the hub, and keeps watching it. The caller must call Stop.
func Start(ctx context.Context, hub *kube.Client, options Options) (*Session, error) {
	var selected kube.Selector
	if len(options.Clusters) == 1 {
		selected = kube.Named(options.Clusters[0])
	}
	w := await.NewWatcher(ctx)
	s := &Session{
		options: options, hub: hub, watcher: w, leftoverWorks: map[string]int{},
		clusters:   await.Watch(w, kube.ManagedClusters.On(hub), selected),
		identities: await.Watch(w, kube.ClusterIdentities.On(hub), selected),
		csrs:       await.Watch(w, kube.CSRs.On(hub), auth.CSRsOf(options.Clusters...)),
	}
	if err := s.load(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop ends the session's watches.
func (s *Session) Stop() { s.watcher.Stop() }

func (s *Session) load(ctx context.Context) error {
	// Whoever accepts clusters need not be allowed to read works, or the hub's UID.
	works, err := kube.Metadata(kube.ManifestWorks).On(s.hub).List(ctx, kube.Selector{Labels: v1alpha1.LabelLeftBehind})
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for _, work := range works {
		s.leftoverWorks[work.Namespace]++
	}
	if s.hubUID, err = auth.ReadHubUID(ctx, s.hub); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if err := await.Synced(ctx, s.clusters.Wait, s.csrs.Wait); err != nil {
		return err
	}
	err = s.identities.Wait(ctx)
	if s.stockHub = explain.Unserved(err); s.stockHub {
		return nil
	}
	return err
}

// stored returns what the session's caches have under a cluster's name.
func (s *Session) stored(cluster string) (auth.Name, []*certificatesv1.CertificateSigningRequest) {
	var csrs []*certificatesv1.CertificateSigningRequest
	for _, csr := range s.csrs.List() {
		if csr.Labels[clusterv1.ClusterNameLabelKey] == cluster {
			csrs = append(csrs, csr)
		}
	}
	return auth.Name{
		Cluster: s.clusters.Get("", cluster), Identity: s.identities.Get("", cluster),
		Requests: auth.ParseRequests(csrs), HubUID: s.hubUID, EarlierWorks: s.leftoverWorks[cluster],
	}, csrs
}

func (s *Session) progress(cluster string) await.Progress {
	if s.options.Progress == nil {
		return nil
	}
	return func(step string) { s.options.Progress(cluster, step) }
}

// Accept accepts one of the session's clusters, and returns once its certificate is signed.
func (s *Session) Accept(ctx context.Context, cluster string) (Result, error) {
	result := Result{Cluster: cluster}
	name, plan, err := s.planAndReserve(ctx, &result)
	if err == nil {
		err = s.approveAll(ctx, plan, &result)
	}
	if s.options.Answered != nil {
		s.options.Answered(result)
	}
	switch {
	case err != nil, s.options.DryRun:
	case plan.replaces == "":
		err = s.finish(ctx, name, plan, &result)
	default:
		err = s.finishReplacement(ctx, name, plan, &result)
	}
	return result, err
}

func (s *Session) approveAll(ctx context.Context, plan plan, result *Result) (err error) {
	if plan.replaces != "" && s.options.Wait {
		if result.newHeartbeat, err = s.watchHeartbeat(ctx, result.Cluster); err != nil {
			return err
		}
	}
	for _, request := range plan.approve {
		if !s.options.DryRun {
			if err := s.approve(ctx, request.CSR); err != nil {
				return fmt.Errorf("approve CSR %s: %w", CSRName(request.CSR.Name), err)
			}
		}
		result.Approved = append(result.Approved, request.CSR.Name)
	}
	return nil
}

// approve approves a CSR. It is not an error if the hub has just done so.
func (s *Session) approve(ctx context.Context, csr *certificatesv1.CertificateSigningRequest) error {
	api := kube.CSRs.On(s.hub)
	approved := auth.WithVerdict(
		csr, certificatesv1.CertificateApproved, "OperatorApproved", "Approved with spokectl accept.")
	_, err := api.Update(ctx, approved, "approval")
	if apierrors.IsConflict(err) {
		now, getErr := api.Get(ctx, csr.Name)
		if getErr == nil && now.UID == csr.UID && (auth.Request{CSR: now}).IsApproved() {
			return nil
		}
	}
	return err
}

// finish accepts a cluster whose CSRs are approved, and waits for its certificate.
func (s *Session) finish(ctx context.Context, name auth.Name, plan plan, result *Result) error {
	if err := setAccepted(ctx, s.hub, name.Cluster, true); err != nil {
		return err
	}
	if err := s.waitSigned(ctx, slices.Concat(plan.approve, plan.unsigned)); err != nil {
		return err
	}
	return s.recordHolder(ctx, result)
}

// finishReplacement is finish for a name that changes hands. It accepts the cluster last, because accepting a denied
// cluster before the new holder is recorded would give the old holder its rights back.
func (s *Session) finishReplacement(ctx context.Context, name auth.Name, plan plan, result *Result) error {
	if err := s.waitSigned(ctx, plan.approve); err != nil {
		return err
	}
	if err := s.recordHolder(ctx, result); err != nil {
		return err
	}
	newHolder := plan.approve[0].User()
	if plan.replaces == newHolder {
		result.Warnings = append(result.Warnings,
			"the request is for the same agent name, so its earlier certificate goes on working")
	}
	if name.Identity == nil {
		result.Warnings = append(result.Warnings,
			"this hub has no record of who holds the name, so a certificate issued earlier may go on working")
		return setAccepted(ctx, s.hub, name.Cluster, true)
	}
	err := s.watcher.Until(ctx, s.progress(result.Cluster), func() error {
		if identity := s.identities.Get("", result.Cluster); identity == nil || identity.Spec.User != newHolder {
			return await.NotYet{Step: "the hub has not handed the name over", Advice: explain.CheckHub}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return setAccepted(ctx, s.hub, name.Cluster, true)
}

func (s *Session) waitSigned(ctx context.Context, requests []auth.Request) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.SignTimeout)
	defer cancel()
	for _, request := range requests {
		name := request.CSR.Name
		err := s.watcher.Until(ctx, nil, func() error {
			now := auth.Request{CSR: s.csrs.Get("", name)}
			switch {
			case now.CSR == nil:
				return fmt.Errorf(
					"CSR %s was deleted before it was signed: run this again once the agent has asked anew", CSRName(name))
			case auth.Verdict(now.CSR) != nil && !now.IsApproved():
				return Refused(now.CSR)
			case !now.IsSigned():
				return await.NotYet{Step: auth.Unsigned(CSRName(name)).Error()}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
