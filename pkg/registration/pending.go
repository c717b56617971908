package registration

import (
	"bytes"
	"context"
	"crypto"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/keyutil"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	keyPurpose = "purpose"
	// agentNameLength is long enough that a random name will not match a retired one.
	agentNameLength = 10
)

// csrPurpose says why the agent asks for a certificate.
type csrPurpose string

const (
	join  csrPurpose = "join"
	renew csrPurpose = "renew"
	// regain uses the join token to ask for a certificate with the name and key that the agent already has, for example
	// after an expiry. The hub can approve that safely, because only the key's owner can use the result.
	regain csrPurpose = "regain"
)

// pending is an agent name and a private key for which no certificate has been issued yet.
type pending struct {
	auth.Identity
	keyPEM []byte
	key    crypto.Signer
}

// parsePending returns what the Secret holds, if that serves the purpose. A
// renewal keeps the agent's name and a join takes a new one; both take a new key.
func parsePending(secret *corev1.Secret, purpose csrPurpose, cluster string, current *credential) *pending {
	p := &pending{
		Identity: auth.Identity{
			Cluster: string(secret.Data[ocm.KeyClusterName]), Agent: string(secret.Data[ocm.KeyAgentName]),
		},
		keyPEM: secret.Data[corev1.TLSPrivateKeyKey],
	}
	p.key = signerOf(p.keyPEM)
	if p.key == nil || p.Agent == "" || p.Cluster != cluster || csrPurpose(secret.Data[keyPurpose]) != purpose {
		return nil
	}
	if current != nil && (bytes.Equal(p.keyPEM, current.keyPEM) || (p.Agent == current.Agent) != (purpose == renew)) {
		return nil
	}
	return p
}

func signerOf(keyPEM []byte) crypto.Signer {
	key, _ := keyutil.ParsePrivateKeyPEM(keyPEM)
	signer, _ := key.(crypto.Signer)
	return signer
}

// loadPending returns the stored name and key, or stores new ones. They are
// stored before the hub hears of them, so a restart repeats the same request.
func (a *Agent) loadPending(ctx context.Context, purpose csrPurpose, current *credential) (*pending, error) {
	if purpose == regain {
		return &pending{Identity: current.Identity, keyPEM: current.keyPEM, key: signerOf(current.keyPEM)}, nil
	}
	stored, err := a.secrets.Get(ctx, v1alpha1.PendingSecret)
	if err == nil {
		if p := parsePending(stored, purpose, a.opts.ClusterName, current); p != nil {
			return p, nil
		}
		err = a.dropPending(ctx)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read Secret %s: %w", v1alpha1.PendingSecret, err)
	}

	name := rand.String(agentNameLength)
	if purpose == renew {
		name = current.Agent
	}
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, fmt.Errorf("generate key: %w", err)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.PendingSecret}, Data: map[string][]byte{
		ocm.KeyClusterName: []byte(a.opts.ClusterName), ocm.KeyAgentName: []byte(name),
		corev1.TLSPrivateKeyKey: keyPEM, keyPurpose: []byte(purpose),
	}}
	if _, err = a.secrets.CreateWithNamespace(ctx, secret); err != nil {
		return nil, fmt.Errorf("store the new key in Secret %s: %w", v1alpha1.PendingSecret, err)
	}
	return parsePending(secret, purpose, a.opts.ClusterName, current), nil
}

func (a *Agent) dropPending(ctx context.Context) error {
	if _, err := a.secrets.Delete(ctx, v1alpha1.PendingSecret, ""); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Secret %s: %w", v1alpha1.PendingSecret, err)
	}
	return nil
}
