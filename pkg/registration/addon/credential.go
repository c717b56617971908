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

// errInProgress means that a step has not finished, and has not yet taken long enough to be reported.
var errInProgress = errors.New("waiting")

// credential keeps a valid certificate or token in one of an add-on's Secrets.
type credential struct {
	controller *controller
	at         objectKey
	desiredCredential
	wake         func()
	secrets      kube.Resource[*corev1.Secret]
	stored       runningCache[*corev1.Secret]
	writeLimiter *rate.Limiter
	request      *request
	// started is when this process began to manage the Secret, and obtained is when it last stored a credential there.
	started, obtained time.Time
	// accountMessage is what the hub's condition said of the ServiceAccount when the token was obtained.
	accountMessage string
}

// validity says when a stored credential is due for renewal, and when it expires. The zero value is due at once.
type validity struct{ due, expiry time.Time }

func (ctl *controller) newCredential(ctx context.Context, at objectKey, wake func()) *credential {
	secrets := kube.Secrets.On(ctl.local).In(at.namespace)
	return &credential{
		controller: ctl, at: at, wake: wake, secrets: secrets, stored: startCache(ctx, secrets, kube.Named(at.name), wake),
		writeLimiter: rate.NewLimiter(rate.Every(secretPeriod), writeBurst), started: time.Now(),
	}
}

func (c *credential) want(d desiredCredential) {
	if !reflect.DeepEqual(c.desiredCredential, d) {
		c.endRequest()
		c.desiredCredential = d
	}
}

// sync renews the credential if it is due, and returns its validity once the Secret holds a good one.
func (c *credential) sync(ctx context.Context, a *addOn) (validity, error) {
	if err := c.stored.Wait(ctx); err != nil {
		return validity{}, fmt.Errorf("read Secret %s: %w", c.at, withRBACHint(err, c.at.namespace))
	}
	secret := c.stored.Get(c.at.namespace, c.at.name)
	if secret != nil && !c.owns(secret, c.controller.cluster()) {
		c.endRequest()
		return validity{}, fmt.Errorf("the agent leaves Secret %s alone, since it is not this add-on's: "+
			"delete it, or hand it over with the annotation %s=%s",
			c.at, annotationAddOn, c.addOn)
	}
	kubeconfig, err := c.kubeconfig(c.controller.hubInfo)
	if err != nil {
		return validity{}, err
	}
	// A change of the hub's address or CA is written at once, without waiting for a new credential.
	if secret != nil && len(secret.Data[c.key()]) > 0 {
		if secret, err = c.write(ctx, secret, kubeconfig, c.issuedFor(secret, kubeconfig), nil); err != nil {
			return validity{}, err
		}
	}
	if current := c.validity(secret, a); time.Now().Before(current.due) {
		c.endRequest()
		return current, nil
	}

	if err := c.checkWriteRate(); err != nil {
		return validity{}, err
	}
	var fresh map[string][]byte
	if c.driver == driverToken {
		fresh, err = c.obtainToken(ctx, a)
	} else {
		fresh, err = c.obtainCertificate(ctx)
	}
	if err != nil {
		return validity{}, err
	}
	if secret, err = c.write(ctx, secret, kubeconfig, c.digest(c.controller.hubInfo), fresh); err != nil {
		return validity{}, err
	}
	c.endRequest()
	c.obtained = time.Now()
	c.controller.log.Info("stored an add-on's credential", zap.String("addon", c.addOn), zap.Stringer("secret", c.at))
	return c.validity(secret, a), nil
}

func (c *credential) validity(secret *corev1.Secret, a *addOn) validity {
	switch {
	case secret == nil || secret.Annotations[annotationIssuedFor] != c.digest(c.controller.hubInfo):
		return validity{}
	case c.driver == driverToken:
		return c.tokenValidity(secret, a)
	}
	return c.certificateValidity(secret)
}

// issuedFor returns the digest of what the stored credential was requested for. A stock agent records none, so its
// credential is kept under that agent's own rule: the kubeconfig and the subject must match.
func (c *credential) issuedFor(secret *corev1.Secret, kubeconfig []byte) string {
	if recorded, ok := secret.Annotations[annotationIssuedFor]; ok {
		return recorded
	}
	if bytes.Equal(secret.Data[ocm.KeyKubeconfig], kubeconfig) && c.hasSubject(secret) {
		return c.digest(c.controller.hubInfo)
	}
	return ""
}

// write stores the Secret if that changes it. fresh, if given, replaces the credential.
func (c *credential) write(
	ctx context.Context, old *corev1.Secret, kubeconfig []byte, issuedFor string, fresh map[string][]byte,
) (*corev1.Secret, error) {
	next := cmp.Or(old.DeepCopy(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: c.at.name}})
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, annotationAddOn, c.addOn)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, annotationIssuedFor, issuedFor)
	if next.Data == nil {
		next.Data = map[string][]byte{}
	}
	next.Data[ocm.KeyClusterName] = []byte(c.controller.cluster())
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
	err := c.checkWriteRate()
	if err != nil {
		return nil, err
	}
	if old == nil {
		next, err = c.secrets.Create(ctx, next)
	} else {
		next, err = c.secrets.Update(ctx, next)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil, errInProgress // the watch brings the other write
	} else if err != nil {
		return nil, fmt.Errorf("write Secret %s: %w", c.at, err)
	}
	c.writeLimiter.Allow()
	return c.stored.Store(next), nil
}

func (c *credential) checkWriteRate() error {
	if c.writeLimiter.Tokens() < 1 {
		return fmt.Errorf("the agent has had to write Secret %s too often, and now writes it once a minute: "+
			"check that no other agent serves this add-on", c.at)
	}
	return nil
}

// remove deletes the Secret if it is the add-on's, and ends the watches.
func (c *credential) remove(ctx context.Context) error {
	c.endRequest()
	err := c.stored.Wait(ctx)
	secret := c.stored.Get(c.at.namespace, c.at.name)
	if err == nil && secret != nil && c.owns(secret, c.controller.cluster()) {
		err = c.secrets.DeleteUnchanged(ctx, secret)
	}
	if apierrors.IsForbidden(err) {
		c.controller.log.Warn("may not delete an add-on's Secret", zap.Stringer("secret", c.at), zap.Error(err))
	} else if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Secret %s: %w", c.at, err)
	}
	c.stored.stop()
	return nil
}

// withRBACHint adds to a Forbidden error how to grant the missing right.
func withRBACHint(err error, namespace string) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w: bind the ClusterRole spokelet:addons to that account in namespace %s", err, namespace)
	}
	return err
}
