package cli

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// joining is what both sides show of one agent's attempt to join.
type joining struct {
	name, server string
	// credential is the token's name in the CSRs that are made with it.
	credential string
	// pending and issued are the agent's Secrets, where it has them.
	pending, issued *corev1.Secret
	// spent is a certificate that the hub has been seen to refuse.
	spent   []byte
	cluster *clusterv1.ManagedCluster
	csrs    []*certificatesv1.CertificateSigningRequest
}

// joined is where the wait of a join ends.
type joined struct {
	summary string
	// accepted is set if nothing is left for the hub's operator to do.
	accepted bool
}

func (o *joinOptions) awaitRequest(ctx context.Context, c call, hub *kube.Client) (state joined, err error) {
	w := newWatcher(ctx)
	defer w.stop()
	secrets := watch(w, kube.Secrets.On(c.client).In(ocm.AgentNamespace), kube.Selector{})
	clusters := watch(w, kube.ManagedClusters.On(hub), kube.Named(o.clusterName))
	csrs := watch(w, kube.CSRs.On(hub), requestsOf(o.clusterName))
	if err := secrets.Wait(ctx); err != nil {
		return state, fmt.Errorf("watch the agent's Secrets: %w", err)
	}
	if err := filled(ctx, clusters.Wait, csrs.Wait); err != nil {
		return state, explain.Bootstrap(o.hub.Server, err)
	}
	j := joining{name: o.clusterName, server: o.hub.Server, credential: jointoken.CredentialOfToken(o.hub.Token), issued: secrets.Get(ocm.AgentNamespace, ocm.HubSecret)}
	if j.certified(time.Now()) && o.hubRefuses(ctx, j.issued) {
		j.spent = j.issued.Data[corev1.TLSCertKey]
	}
	err = w.until(ctx, c.progress(o.clusterName), func() (err error) {
		j.pending, j.issued = secrets.Get(ocm.AgentNamespace, v1alpha1.PendingSecret), secrets.Get(ocm.AgentNamespace, ocm.HubSecret)
		j.cluster, j.csrs = clusters.Get("", o.clusterName), csrs.List()
		if state, err = j.state(time.Now()); err == nil && o.waitAccepted && !state.accepted {
			return notYet{step: "the hub has not accepted the cluster", advice: "a token does not accept a name that is taken; see what `spokectl accept --clusters " + j.name + " --dry-run` says on the hub"}
		}
		return err
	})
	return state, err
}

// hubRefuses reports whether a certificate from an earlier join has lost its
// rights. Even a denied cluster may read itself.
func (o *joinOptions) hubRefuses(ctx context.Context, issued *corev1.Secret) bool {
	client, err := kube.New(&rest.Config{Host: o.hub.Server, TLSClientConfig: rest.TLSClientConfig{
		CAData: o.hub.CA, CertData: issued.Data[corev1.TLSCertKey], KeyData: issued.Data[corev1.TLSPrivateKeyKey],
	}}, kube.Options{})
	if err != nil {
		return true
	}
	_, err = kube.ManagedClusters.On(client).Get(ctx, o.clusterName)
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}

// state knows this agent's request by its key, since any token holder can
// submit one under the same name.
func (j joining) state(now time.Time) (joined, error) {
	key := j.keyIn(j.pending)
	// An agent that has lost its certificate asks again for the same key.
	if key == "" && !j.certified(now) {
		key = j.keyIn(j.issued)
	}
	if key == "" && !j.certified(now) {
		return joined{}, notYet{step: "the agent has not begun to join", advice: checkAgent}
	}
	unseen := notYet{step: "the agent's request is not on the hub", advice: checkAgent}
	if j.cluster == nil {
		return joined{}, unseen
	}
	certified := joined{summary: "The agent has its certificate.", accepted: j.cluster.Spec.HubAcceptsClient}
	if key == "" {
		return certified, nil
	}
	for _, csr := range j.csrs {
		request, err := auth.ParseRequest(csr)
		if err != nil || request.Key != key {
			continue
		}
		switch verdict := auth.Verdict(csr); {
		case request.IsRenewal() && j.certified(now):
			return certified, nil
		case request.IsRenewal(), jointoken.CredentialOf(csr) != j.credential: // from before this token
		case verdict == nil:
			return joined{summary: fmt.Sprintf("The agent's request is on the hub: CSR %s, key %s.", csrName(csr.Name), key)}, nil
		case verdict.Type == certificatesv1.CertificateApproved:
			return joined{summary: fmt.Sprintf("The agent's request, CSR %s, is approved.", csrName(csr.Name)), accepted: certified.accepted}, nil
		case verdict.Reason == v1alpha1.ReasonNotInvited:
			return joined{}, fmt.Errorf("the hub denied the request: %s", printable(verdict.Message))
		case verdict.Reason != v1alpha1.ReasonIdentityRetired: // for which the agent asks again by itself
			return joined{}, refused(csr)
		}
	}
	return joined{}, unseen
}

func (j joining) keyIn(secret *corev1.Secret) string {
	if secret == nil || string(secret.Data[ocm.KeyClusterName]) != j.name {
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

// certified reports whether the agent holds a live certificate for this name and this hub.
func (j joining) certified(now time.Time) bool {
	if j.issued == nil || string(j.issued.Data[ocm.KeyClusterName]) != j.name || bytes.Equal(j.issued.Data[corev1.TLSCertKey], j.spent) {
		return false
	}
	chain, err := cert.ParseCertsPEM(j.issued.Data[corev1.TLSCertKey])
	if err != nil || now.After(chain[0].NotAfter) {
		return false
	}
	config, err := clientcmd.Load(j.issued.Data[ocm.KeyKubeconfig])
	if err != nil {
		return false
	}
	for _, cluster := range config.Clusters {
		if cluster.Server == j.server {
			return true
		}
	}
	return false
}

// refused explains a CSR that was denied or has failed.
func refused(csr *certificatesv1.CertificateSigningRequest) error {
	return errors.New(printable(auth.Refused(shellWords(csr.Name), auth.Verdict(csr)).Error()))
}
