package addon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// errPatient stands for a step that is under way, and not yet worth reporting.
var errPatient = errors.New("waiting")

// credential is one of an add-on's Secrets, kept filled.
type credential struct {
	keeper *keeper
	at     place
	wish
	wake    func()
	secrets kube.Resource[*corev1.Secret]
	stored  followed[*corev1.Secret]
	pace    *rate.Limiter
	request *request
	// started is when this process took the Secret up, and obtained when it last filled it.
	started, obtained time.Time
	// readiness is what the hub said of the ServiceAccount when the token was obtained.
	readiness string
}

// term says when a stored credential must be replaced. The zero value means at once.
type term struct{ due, expiry time.Time }

func (k *keeper) newCredential(ctx context.Context, at place, wake func()) *credential {
	secrets := kube.Secrets.On(k.local).In(at.namespace)
	return &credential{
		keeper: k, at: at, wake: wake, secrets: secrets, stored: follow(ctx, secrets, kube.Named(at.name), wake),
		pace: rate.NewLimiter(rate.Every(secretPeriod), writeBurst), started: time.Now(),
	}
}

func (c *credential) want(w wish) {
	if !reflect.DeepEqual(c.wish, w) {
		c.endRequest()
		c.wish = w
	}
}

// tend returns the term of the credential once the Secret holds a good one.
func (c *credential) tend(ctx context.Context, a *addOn) (term, error) {
	if err := c.stored.Wait(ctx); err != nil {
		return term{}, fmt.Errorf("read Secret %s: %w", c.at, lacking(err, c.at.namespace))
	}
	secret := c.stored.Get(c.at.namespace, c.at.name)
	if secret != nil && !c.owns(secret, c.keeper.cluster()) {
		c.endRequest()
		return term{}, fmt.Errorf("the agent leaves Secret %s alone, since it is not this add-on's: delete it, or hand it over with the annotation %s=%s",
			c.at, annotationAddOn, c.addOn)
	}
	kubeconfig, err := c.kubeconfig(c.keeper.presence)
	if err != nil {
		return term{}, err
	}
	// The hub's new address or CA cannot wait for a new credential.
	if secret != nil && len(secret.Data[c.key()]) > 0 {
		if secret, err = c.write(ctx, secret, kubeconfig, c.issuedFor(secret, kubeconfig), nil); err != nil {
			return term{}, err
		}
	}
	if current := c.term(secret, a); time.Now().Before(current.due) {
		c.endRequest()
		return current, nil
	}

	if err := c.paced(); err != nil {
		return term{}, err
	}
	var fresh map[string][]byte
	if c.driver == driverToken {
		fresh, err = c.obtainToken(ctx, a)
	} else {
		fresh, err = c.obtainCertificate(ctx)
	}
	if err != nil {
		return term{}, err
	}
	if secret, err = c.write(ctx, secret, kubeconfig, c.digest(c.keeper.presence), fresh); err != nil {
		return term{}, err
	}
	c.endRequest()
	c.obtained = time.Now()
	c.keeper.log.Info("stored an add-on's credential", zap.String("addon", c.addOn), zap.Stringer("secret", c.at))
	return c.term(secret, a), nil
}

func (c *credential) term(secret *corev1.Secret, a *addOn) term {
	switch {
	case secret == nil || secret.Annotations[annotationIssuedFor] != c.digest(c.keeper.presence):
		return term{}
	case c.driver == driverToken:
		return c.tokenTerm(secret, a)
	}
	return c.certificateTerm(secret)
}

// issuedFor trusts a credential of the stock agent's as far as that agent would.
func (c *credential) issuedFor(secret *corev1.Secret, kubeconfig []byte) string {
	if recorded, ok := secret.Annotations[annotationIssuedFor]; ok {
		return recorded
	}
	if bytes.Equal(secret.Data[ocm.KeyKubeconfig], kubeconfig) && c.hasSubject(secret) {
		return c.digest(c.keeper.presence)
	}
	return ""
}

// write stores the Secret if that changes it. fresh, if given, replaces the credential.
func (c *credential) write(ctx context.Context, old *corev1.Secret, kubeconfig []byte, issuedFor string, fresh map[string][]byte) (*corev1.Secret, error) {
	next := cmp.Or(old.DeepCopy(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: c.at.name}})
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, annotationAddOn, c.addOn)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, annotationIssuedFor, issuedFor)
	if next.Data == nil {
		next.Data = map[string][]byte{}
	}
	next.Data[ocm.KeyClusterName] = []byte(c.keeper.cluster())
	if kubeconfig != nil {
		next.Data[ocm.KeyKubeconfig] = kubeconfig
	}
	if fresh != nil {
		for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, keyToken} {
			delete(next.Data, key)
		}
		maps.Copy(next.Data, fresh)
	}
	if reflect.DeepEqual(old, next) {
		return old, nil
	}
	err := c.paced()
	if err != nil {
		return nil, err
	}
	if old == nil {
		next, err = c.secrets.Create(ctx, next)
	} else {
		next, err = c.secrets.Update(ctx, next)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil, errPatient // the watch brings the other write
	} else if err != nil {
		return nil, fmt.Errorf("write Secret %s: %w", c.at, err)
	}
	c.pace.Allow()
	return c.stored.Store(next), nil
}

func (c *credential) paced() error {
	if c.pace.Tokens() < 1 {
		return fmt.Errorf("the agent has had to write Secret %s too often, and now writes it once a minute: check that no other agent serves this add-on", c.at)
	}
	return nil
}

// remove deletes the Secret if it is the add-on's, and ends the watches.
func (c *credential) remove(ctx context.Context) error {
	c.endRequest()
	err := c.stored.Wait(ctx)
	if secret := c.stored.Get(c.at.namespace, c.at.name); err == nil && secret != nil && c.owns(secret, c.keeper.cluster()) {
		err = c.secrets.DeleteUnchanged(ctx, secret)
	}
	if apierrors.IsForbidden(err) {
		c.keeper.log.Warn("may not delete an add-on's Secret", zap.Stringer("secret", c.at), zap.Error(err))
	} else if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Secret %s: %w", c.at, err)
	}
	c.stored.stop()
	return nil
}

// lacking adds to a refusal the way to grant the right.
func lacking(err error, namespace string) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w: bind the ClusterRole spokelet:addons to that account in namespace %s", err, namespace)
	}
	return err
}
