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
	// conditionAccount is set by the hub. Its message has the UID of the add-on's ServiceAccount.
	conditionAccount = "TokenInfrastructureReady"
	tokenLifetime    = 365 * 24 * time.Hour
)

var tokenRequests = kube.Type[*authenticationv1.TokenRequest]{Version: "v1", Resource: "serviceaccounts"}

// tokenClaims are the JWT claims of a ServiceAccount's token.
type tokenClaims struct {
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
func claimsOf(secret *corev1.Secret) (found tokenClaims) {
	_, rest, _ := strings.Cut(string(secret.Data[keyToken]), ".")
	payload, _, _ := strings.Cut(rest, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || kube.Unmarshal(decoded, &found) != nil {
		return tokenClaims{}
	}
	return found
}

// accountMessage returns the message in which the hub says that the ServiceAccount exists, or "".
func (a *addOn) accountMessage() string {
	ready := meta.FindStatusCondition(a.Status.Conditions, conditionAccount)
	if ready != nil && ready.Status == metav1.ConditionTrue {
		return ready.Message
	}
	return ""
}

func (c *credential) tokenValidity(secret *corev1.Secret, a *addOn) validity {
	token := claimsOf(secret)
	// A token stops working when its ServiceAccount is recreated, which the hub's message shows by a new
	// UID. The message may be out of date, so each message causes at most one renewal.
	said := a.accountMessage()
	if said != "" && said != c.accountMessage && !strings.Contains(said, token.Kubernetes.Account.UID) {
		return validity{}
	}
	return validity{due: time.Unix(token.Issued+(token.Expiry-token.Issued)*4/5, 0), expiry: time.Unix(token.Expiry, 0)}
}

func (c *credential) obtainToken(ctx context.Context, a *addOn) (map[string][]byte, error) {
	if a.accountMessage() == "" {
		return nil, errors.New("the hub has not made the add-on's ServiceAccount: check that its add-on manager runs")
	}
	accounts := tokenRequests.On(c.controller.hub).In(a.Namespace)
	issued, err := accounts.CreateSubresource(ctx, c.account(), "token", &authenticationv1.TokenRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenRequest"},
		Spec:     authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	})
	if err != nil {
		return nil, fmt.Errorf("request a token of ServiceAccount %s/%s: %w", a.Namespace, c.account(), err)
	}
	c.accountMessage = a.accountMessage()
	return map[string][]byte{keyToken: []byte(issued.Status.Token)}, nil
}
