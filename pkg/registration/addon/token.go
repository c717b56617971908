package addon

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

const (
	// conditionAccount is the hub's. Its message has the UID of the add-on's ServiceAccount.
	conditionAccount = "TokenInfrastructureReady"
	tokenLifetime    = 365 * 24 * time.Hour
)

var tokenRequests = kube.Type[*authenticationv1.TokenRequest]{Version: "v1", Resource: "serviceaccounts"}

// claims are what a ServiceAccount's token says of itself.
type claims struct {
	Subject    string `json:"sub"`
	Issued     int64  `json:"iat"`
	Expiry     int64  `json:"exp"`
	Kubernetes struct {
		Account struct {
			UID string `json:"uid"`
		} `json:"serviceaccount"`
	} `json:"kubernetes.io"`
}

// claimsOf returns the zero value unless the Secret has a token.
func claimsOf(secret *corev1.Secret) (found claims) {
	_, rest, _ := strings.Cut(string(secret.Data[keyToken]), ".")
	payload, _, _ := strings.Cut(rest, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || kube.Unmarshal(decoded, &found) != nil {
		return claims{}
	}
	return found
}

// readiness returns the hub's word that the ServiceAccount exists, or "".
func (a *addOn) readiness() string {
	if ready := meta.FindStatusCondition(a.Status.Conditions, conditionAccount); ready != nil && ready.Status == metav1.ConditionTrue {
		return ready.Message
	}
	return ""
}

func (c *credential) tokenTerm(secret *corev1.Secret, a *addOn) term {
	token := claimsOf(secret)
	// A token dies with its ServiceAccount. A condition that lags behind is heeded once.
	if said := a.readiness(); said != "" && said != c.readiness && !strings.Contains(said, token.Kubernetes.Account.UID) {
		return term{}
	}
	return term{due: time.Unix(token.Issued+(token.Expiry-token.Issued)*4/5, 0), expiry: time.Unix(token.Expiry, 0)}
}

func (c *credential) obtainToken(ctx context.Context, a *addOn) (map[string][]byte, error) {
	if a.readiness() == "" {
		return nil, errors.New("the hub has not made the add-on's ServiceAccount: check that its add-on manager runs")
	}
	issued, err := tokenRequests.On(c.keeper.hub).In(a.Namespace).CreateSubresource(ctx, c.account(), "token", &authenticationv1.TokenRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenRequest"},
		Spec:     authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	})
	if err != nil {
		return nil, fmt.Errorf("request a token of ServiceAccount %s/%s: %w", a.Namespace, c.account(), err)
	}
	c.readiness = a.readiness()
	return map[string][]byte{keyToken: []byte(issued.Status.Token)}, nil
}
