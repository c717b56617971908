package auth

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

type noAttributes struct{}

func (noAttributes) GetRequestAttributes(user.Info, *http.Request) authorizer.Attributes { return nil }

func TestFilterFailsClosed(t *testing.T) {
	broken := errors.New("broken")
	const allow = authorizer.DecisionAllow
	for name, c := range map[string]struct {
		user, path         string
		authnErr, authzErr error
		decision           authorizer.Decision
		code               int
	}{
		"allowed":              {"alice", "/a/b/", nil, nil, allow, http.StatusTeapot},
		"nameless":             {"", "/a", nil, nil, allow, http.StatusUnauthorized},
		"authenticator failed": {"alice", "/a", broken, nil, allow, http.StatusUnauthorized},
		"authorizer failed":    {"alice", "/a", nil, broken, allow, http.StatusInternalServerError},
		"no opinion":           {"alice", "/a", nil, nil, authorizer.DecisionNoOpinion, http.StatusForbidden},
		"denied":               {"alice", "/a", nil, nil, authorizer.DecisionDeny, http.StatusForbidden},
		"dot dot":              {"alice", "/a/%2e%2e/b", nil, nil, allow, http.StatusBadRequest},
		"dot":                  {"alice", "/a/.", nil, nil, allow, http.StatusBadRequest},
		"empty segment":        {"alice", "/a//", nil, nil, allow, http.StatusBadRequest},
	} {
		core, lines := observer.New(zap.InfoLevel)
		answer := httptest.NewRecorder()
		Filter{
			Authenticator: authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
				return &authenticator.Response{User: &user.DefaultInfo{Name: c.user}}, true, c.authnErr
			}),
			Attributes: noAttributes{},
			Authorizer: authorizer.AuthorizerFunc(
				func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
					return c.decision, "", c.authzErr
				},
			),
			Log:      zap.New(core),
			Route:    func(*http.Request) string { return "route" },
			Requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "requests"}, []string{"route", "code"}),
		}.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "allowed", name)
			assert.Equal(t, c.user, Caller(r.Context()).GetName())
			w.WriteHeader(http.StatusTeapot)
		})).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, c.path, nil))
		assert.Equal(t, c.code, answer.Code, name)
		assert.Equal(t, 1, lines.FilterField(zap.Int("code", c.code)).Len(), name)
		assert.Equal(t, 1, lines.Len(), name)
	}
}
