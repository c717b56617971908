package machine

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

// tokenLife is long enough for a boot that installs packages. An insert is sent only while half of it remains.
const tokenLife = time.Hour

// tokenID names both a control plane's join token and the Secret that stores the machine's token.
func (p *pass) tokenID() string { return "gce-" + string(p.m.UID) }

func (p *pass) secrets() kube.Resource[*corev1.Secret] {
	return kube.Secrets.On(p.hub.Client).In(v1alpha1.Namespace)
}

// issueToken creates the token for an attempt: a join token for a control plane, and a kubeadm token for a node. It
// stores the token in place of any earlier one, so that a repeated insert can send it again.
func (p *pass) issueToken(ctx context.Context, in *v1alpha1.Instance) error {
	token := kubeadmToken()
	if p.isControlPlane() {
		labels := map[string]string{}
		maps.Copy(labels, p.m.Spec.ClusterLabels)
		labels[v1alpha1.LabelMachine] = string(p.m.UID)
		terms := jointoken.Terms{
			ClusterName: p.m.Spec.ClusterName, Uses: 1, Labels: labels, Note: "GCEMachine " + p.m.Name,
		}
		joinToken, record, err := jointoken.Create(ctx, p.hub.Client, p.tokenID(), terms, tokenLife)
		if err != nil {
			return err
		}
		token, in.TokenExpires = joinToken, metav1.NewTime(record.Expires)
	}
	resource := kube.GCEMachines
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: p.tokenID(), OwnerReferences: []metav1.OwnerReference{{
			APIVersion: resource.Group + "/" + resource.Version, Kind: resource.Kind, Name: p.m.Name, UID: p.m.UID,
		}}},
		Data: map[string][]byte{in.RequestID: []byte(token)},
	}
	options := kube.ApplyOptions{FieldManager: "spokelet-gce", Force: true}
	if _, _, err := p.secrets().Apply(ctx, secret.Name, secret, options); err != nil {
		return fmt.Errorf("keep the token: %w", err)
	}
	return nil
}

// token returns the token of the attempt, or "" if it may have been revoked.
func (p *pass) token(ctx context.Context) (string, error) {
	secret, err := p.secrets().Get(ctx, p.tokenID())
	if err != nil {
		return "", ignoreNotFound(err)
	}
	return string(secret.Data[p.m.Status.Instance.RequestID]), nil
}

// revoke revokes the machine's token. It deletes the stored copy first, so that no insert sends a revoked token.
func (p *pass) revoke(ctx context.Context) error {
	_, err := p.secrets().Delete(ctx, p.tokenID(), "")
	switch err = ignoreNotFound(err); {
	case err != nil:
	case p.isControlPlane():
		err = ignoreNotFound(jointoken.Revoke(ctx, p.hub.Client, p.tokenID()))
	default:
		err = p.deleteJoinWorks(ctx)
	}
	if err != nil {
		return fmt.Errorf("revoke the token: %w", err)
	}
	return nil
}

func kubeadmToken() string {
	text := strings.ToLower(rand.Text())
	return text[:6] + "." + text[6:22]
}
