package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	checkHub   = "check that spokelet-hub runs"
	checkAgent = "check that the agent runs and reaches the hub; its log and /readyz give the cause"
)

type acceptOptions struct {
	writeFlags
	clusters clusterNames
	csr      string
	// only, if set, passes the CSRs that may be approved.
	only          func(*certificatesv1.CertificateSigningRequest) bool
	wait, replace bool
	signTimeout   time.Duration
}

func acceptCommand(t *target) *cobra.Command {
	var o acceptOptions
	cmd := &cobra.Command{
		Use: "accept --clusters NAME,...", Short: "Approve the requests of clusters, and accept them", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.clusters.complete(); err != nil {
				return err
			}
			if o.csr != "" && len(o.clusters) > 1 {
				return errors.New("--csr picks the request of one cluster: name only that one in --clusters")
			}
			return t.onHub(cmd, o.timeout, o.run)
		},
	}
	o.bind(cmd)
	o.clusters.bind(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&o.wait, "wait", false, "wait for the request, and then until the cluster has joined and is available")
	flags.BoolVar(&o.replace, "replace", false, "take the name from the agent that holds it, for good")
	flags.StringVar(&o.csr, "csr", "", "the request to approve, where several ask for the name")
	flags.DurationVar(&o.signTimeout, "sign-timeout", 15*time.Second, "how long the hub may take to sign an approved request")
	return cmd
}

// acceptance is one run of accept. Its clusters share the watches.
type acceptance struct {
	*acceptOptions
	call
	*watcher
	managed    *kube.Cache[*clusterv1.ManagedCluster]
	identities *kube.Cache[*v1alpha1.ClusterIdentity]
	csrs       *kube.Cache[*certificatesv1.CertificateSigningRequest]
	leftBehind []*metav1.PartialObjectMetadata
	// hubUID is that of the hub's namespace kube-system, or "" if the user may not read it.
	hubUID types.UID
	// keepsIdentities is false on a stock hub.
	keepsIdentities bool
}

func (o *acceptOptions) run(ctx context.Context, c call) error {
	var selected kube.Selector
	if len(o.clusters) == 1 {
		selected = kube.Named(o.clusters[0])
	}
	w := newWatcher(ctx)
	defer w.stop()
	a := acceptance{
		acceptOptions: o, call: c, watcher: w,
		managed:    watch(w, kube.ManagedClusters.On(c.client), selected),
		identities: watch(w, kube.ClusterIdentities.On(c.client), selected),
		csrs:       watch(w, kube.CSRs.On(c.client), requestsOf(o.clusters...)),
	}
	var err error
	// Whoever accepts clusters need not be allowed to read works.
	a.leftBehind, err = kube.Metadata(kube.ManifestWorks).On(c.client).List(ctx, kube.Selector{Labels: v1alpha1.LabelLeftBehind})
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if system, err := kube.Namespaces.On(c.client).Get(ctx, metav1.NamespaceSystem); err == nil {
		a.hubUID = system.UID
	} else if !apierrors.IsForbidden(err) {
		return err
	}
	if err := filled(ctx, a.managed.Wait, a.csrs.Wait); err != nil {
		return err
	}
	if err = a.identities.Wait(ctx); err != nil && !explain.Unserved(err) {
		return err
	}
	a.keepsIdentities = err == nil
	return o.clusters.each(c, func(name string) error { return a.accept(ctx, name) })
}

func (a acceptance) accept(ctx context.Context, name string) error {
	who, plan, err := a.claim(ctx, name)
	if err != nil {
		return err
	}
	heard := func() error { return nil }
	if plan.replaces != "" && a.wait {
		if heard, err = a.nextHeartbeat(ctx, name); err != nil {
			return err
		}
	}
	for _, request := range plan.approve {
		if !a.dryRun {
			if err := a.approve(ctx, request.CSR); err != nil {
				return fmt.Errorf("approve CSR %s: %w", csrName(request.CSR.Name), err)
			}
		}
		a.sayf("%s: CSR %s %s", name, csrName(request.CSR.Name), a.did("approved"))
	}
	if !a.dryRun {
		if err := a.grant(ctx, who, plan); err != nil {
			return err
		}
	}
	a.sayf("%s: %s", name, a.did("accepted"))
	if !a.wait || a.dryRun {
		return nil
	}
	if err := a.until(ctx, a.progress(name), func() error { return cmp.Or(available(a.managed.Get("", name)), heard()) }); err != nil {
		return err
	}
	a.sayf("%s: joined and available", name)
	return nil
}

// approve is content if the hub got there first.
func (a acceptance) approve(ctx context.Context, csr *certificatesv1.CertificateSigningRequest) error {
	api := kube.CSRs.On(a.client)
	_, err := api.Update(ctx, auth.WithVerdict(csr, certificatesv1.CertificateApproved, "OperatorApproved", "Approved with spokectl accept."), "approval")
	if apierrors.IsConflict(err) {
		if now, unread := api.Get(ctx, csr.Name); unread == nil && now.UID == csr.UID && auth.Verdict(now) != nil && auth.Verdict(now).Type == certificatesv1.CertificateApproved {
			return nil
		}
	}
	return err
}

// grant accepts a cluster whose requests are approved, and waits for its certificate.
func (a acceptance) grant(ctx context.Context, who applicant, plan admission) error {
	name := who.cluster.Name
	if plan.replaces == "" {
		if err := setAccepted(ctx, a.call, who.cluster, true); err != nil {
			return err
		}
		if err := a.awaitCertificates(ctx, slices.Concat(plan.approve, plan.unsigned)); err != nil {
			return err
		}
		return a.recordHolder(ctx, name)
	}

	// Accepting a denied cluster any sooner would give the old holder its rights back.
	if err := a.awaitCertificates(ctx, plan.approve); err != nil {
		return err
	}
	if err := a.recordHolder(ctx, name); err != nil {
		return err
	}
	if plan.replaces == plan.approve[0].User() {
		a.notef("%s: the request is for the same agent name, so its earlier certificate goes on working", name)
	}
	if who.identity == nil {
		a.notef("%s: this hub has no record of who holds the name, so a certificate issued earlier may go on working", name)
		return setAccepted(ctx, a.call, who.cluster, true)
	}
	err := a.until(ctx, a.progress(name), func() error {
		if identity := a.identities.Get("", name); identity == nil || identity.Spec.User != plan.approve[0].User() {
			return notYet{step: "the hub has not handed the name over", advice: checkHub}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return setAccepted(ctx, a.call, who.cluster, true)
}

func (a acceptance) awaitCertificates(ctx context.Context, requests []auth.Request) error {
	ctx, cancel := context.WithTimeout(ctx, a.signTimeout)
	defer cancel()
	for _, request := range requests {
		name := request.CSR.Name
		err := a.until(ctx, silently, func() error {
			csr := a.csrs.Get("", name)
			if csr == nil {
				return fmt.Errorf("CSR %s was deleted before it was signed: run this again once the agent has asked anew", csrName(name))
			}
			if verdict := auth.Verdict(csr); verdict != nil && verdict.Type != certificatesv1.CertificateApproved {
				return refused(csr)
			}
			if len(csr.Status.Certificate) == 0 {
				return notYet{step: auth.Unsigned(csrName(name)).Error()}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// nextHeartbeat returns a check that passes once the cluster's Lease is
// renewed. After a replacement its conditions are still the old agent's.
func (a acceptance) nextHeartbeat(ctx context.Context, name string) (check func() error, err error) {
	leases := watch(a.watcher, kube.Leases.On(a.client).In(name), kube.Named(ocm.LeaseName))
	if err := leases.Wait(ctx); err != nil {
		return nil, fmt.Errorf("watch its heartbeat: %w", err)
	}
	renewed := func() *metav1.MicroTime {
		if lease := leases.Get(name, ocm.LeaseName); lease != nil {
			return lease.Spec.RenewTime
		}
		return nil
	}
	before := renewed()
	return func() error {
		if renewed().Equal(before) {
			return notYet{step: "the new agent has sent no heartbeat", advice: checkAgent}
		}
		return nil
	}, nil
}

// available is the last step of a join.
func available(cluster *clusterv1.ManagedCluster) error {
	if cluster == nil {
		return errors.New("it was deleted")
	}
	for _, stage := range []struct{ condition, step, advice string }{
		{clusterv1.ManagedClusterConditionHubAccepted, "the hub has not granted its rights", checkHub},
		{clusterv1.ManagedClusterConditionJoined, "the agent has not joined", checkAgent},
		{clusterv1.ManagedClusterConditionAvailable, "the cluster is not available", checkAgent},
	} {
		if meta.IsStatusConditionTrue(cluster.Status.Conditions, stage.condition) {
			continue
		}
		if condition := meta.FindStatusCondition(cluster.Status.Conditions, stage.condition); condition != nil {
			stage.advice += " (" + printable(condition.Message) + ")"
		}
		return notYet{step: stage.step, advice: stage.advice}
	}
	return nil
}
