package join

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// Stage is how far an agent has come in joining.
type Stage int

const (
	// CSRPending means that the agent's CSR is on the hub, and is neither approved nor denied.
	CSRPending Stage = iota + 1
	// CSRApproved means that the agent's CSR is approved.
	CSRApproved
	// HasCertificate means that the agent has a valid certificate for this name and this hub.
	HasCertificate
)

// Status is where a wait for the agent ended.
type Status struct {
	Stage Stage
	// CSR is the name of the agent's CSR, and Key the fingerprint of its key. Both are empty with HasCertificate.
	CSR, Key string
	// Accepted is true if the hub's operator has nothing left to do.
	Accepted bool
}

// Await waits until the agent's CSR is on the hub, or the agent has a certificate.
// With untilAccepted, it also waits until the cluster is accepted and the CSR approved.
func (j *Join) Await(
	ctx context.Context, cluster *kube.Client, untilAccepted bool, progress await.Progress,
) (status Status, err error) {
	watcher := await.NewWatcher(ctx)
	defer watcher.Stop()
	secrets := await.Watch(watcher, kube.Secrets.On(cluster).In(ocm.AgentNamespace), kube.Selector{})
	clusters := await.Watch(watcher, kube.ManagedClusters.On(j.hub), kube.Named(j.ClusterName))
	csrs := await.Watch(watcher, kube.CSRs.On(j.hub), auth.CSRsOf(j.ClusterName))
	if err := secrets.Wait(ctx); err != nil {
		return status, fmt.Errorf("watch the agent's Secrets: %w", err)
	}
	if err := await.Synced(ctx, clusters.Wait, csrs.Wait); err != nil {
		return status, explain.Bootstrap(j.bootstrap.Server, err)
	}
	s := snapshot{
		name:       j.ClusterName,
		server:     j.bootstrap.Server,
		credential: jointoken.CredentialOfToken(j.bootstrap.Token),
		hubSecret:  secrets.Get(ocm.AgentNamespace, ocm.HubSecret),
	}
	if s.hasCertificate(time.Now()) && j.hubRefuses(ctx, s.hubSecret) {
		s.refusedCertificate = s.hubSecret.Data[corev1.TLSCertKey]
	}
	err = watcher.Until(ctx, progress, func() (err error) {
		s.pendingSecret = secrets.Get(ocm.AgentNamespace, v1alpha1.PendingSecret)
		s.hubSecret = secrets.Get(ocm.AgentNamespace, ocm.HubSecret)
		s.cluster, s.csrs = clusters.Get("", j.ClusterName), csrs.List()
		if status, err = s.status(time.Now()); err == nil && untilAccepted && !status.Accepted {
			return await.NotYet{
				Step: "the hub has not accepted the cluster",
				Advice: "a token does not accept a name that is taken; " +
					"see what `spokectl accept --clusters " + j.ClusterName + " --dry-run` says on the hub",
			}
		}
		return err
	})
	return status, err
}

// snapshot is what the cluster and the hub show of one agent's attempt to join.
type snapshot struct {
	name, server string
	// credential identifies the join token in the CSRs that were created with it.
	credential string
	// pendingSecret has the key of the agent's open CSR, and hubSecret its certificate. Either may be nil.
	pendingSecret, hubSecret *corev1.Secret
	// refusedCertificate is a certificate from an earlier join that the hub no longer accepts.
	refusedCertificate []byte
	cluster            *clusterv1.ManagedCluster
	csrs               []*certificatesv1.CertificateSigningRequest
}

// status returns an await.NotYet while the hub has no CSR of this agent, and another error if it has refused that CSR.
func (s snapshot) status(now time.Time) (Status, error) {
	key := s.keyIn(s.pendingSecret)
	if key == "" && !s.hasCertificate(now) {
		// An agent that has lost its certificate asks again for the same key.
		if key = s.keyIn(s.hubSecret); key == "" {
			return Status{}, await.NotYet{Step: "the agent has not begun to join", Advice: explain.CheckAgent}
		}
	}
	noCSR := await.NotYet{Step: "the agent's request is not on the hub", Advice: explain.CheckAgent}
	if s.cluster == nil {
		return Status{}, noCSR
	}
	accepted := s.cluster.Spec.HubAcceptsClient
	if key == "" {
		return Status{Stage: HasCertificate, Accepted: accepted}, nil
	}
	for _, csr := range s.csrs {
		request, err := auth.ParseRequest(csr)
		if err != nil || request.Key != key {
			continue
		}
		switch verdict := auth.Verdict(csr); {
		case request.IsRenewal() && s.hasCertificate(now):
			return Status{Stage: HasCertificate, Accepted: accepted}, nil
		case request.IsRenewal(), jointoken.CredentialOf(csr) != s.credential:
			continue // the agent created this CSR before it got this join token
		case verdict == nil:
			return Status{Stage: CSRPending, CSR: csr.Name, Key: key}, nil
		case verdict.Type == certificatesv1.CertificateApproved:
			return Status{Stage: CSRApproved, CSR: csr.Name, Key: key, Accepted: accepted}, nil
		case verdict.Reason == v1alpha1.ReasonNotInvited:
			return Status{}, fmt.Errorf("the hub denied the request: %s", explain.Printable(verdict.Message))
		case verdict.Reason == v1alpha1.ReasonIdentityRetired:
			continue // the agent asks again by itself, under a new identity
		default:
			return Status{}, errors.New(explain.Printable(auth.Refused(explain.ShellWords(csr.Name), verdict).Error()))
		}
	}
	return Status{}, noCSR
}

// keyIn returns the fingerprint of the key in one of the agent's Secrets, or "" if it has none for this name.
func (s snapshot) keyIn(secret *corev1.Secret) string {
	if secret == nil || string(secret.Data[ocm.KeyClusterName]) != s.name {
		return ""
	}
	key, _ := keyutil.ParsePrivateKeyPEM(secret.Data[corev1.TLSPrivateKeyKey])
	signer, ok := key.(crypto.Signer)
	if !ok {
		return ""
	}
	fingerprint, _ := auth.Fingerprint(signer.Public())
	return fingerprint
}

// hasCertificate reports whether the agent has a certificate for this name and hub that is neither expired nor refused.
func (s snapshot) hasCertificate(now time.Time) bool {
	if s.hubSecret == nil {
		return false
	}
	data := s.hubSecret.Data
	if string(data[ocm.KeyClusterName]) != s.name || bytes.Equal(data[corev1.TLSCertKey], s.refusedCertificate) {
		return false
	}
	chain, err := cert.ParseCertsPEM(data[corev1.TLSCertKey])
	if err != nil || now.After(chain[0].NotAfter) {
		return false
	}
	config, err := clientcmd.Load(data[ocm.KeyKubeconfig])
	if err != nil {
		return false
	}
	for _, cluster := range config.Clusters {
		if cluster.Server == s.server {
			return true
		}
	}
	return false
}
