package auth

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// RouteDiscovery is the route whose successes are logged only at debug level,
// because an API server asks for it all day.
const RouteDiscovery = "discovery"

// Filter guards every route of the agent's proxy and of the gateway.
// A request passes only if it is authenticated and then explicitly allowed.
type Filter struct {
	Authenticator authenticator.Request
	Attributes    authorizer.RequestAttributesGetter
	Authorizer    authorizer.Authorizer

	// Log gets a line for each request, when its answer starts.
	Log *zap.Logger
	// Requests counts them by route and code. Route must return one of few names.
	Requests *prometheus.CounterVec
	Route    func(*http.Request) string
}

type callerKey struct{}

// Caller returns who made a request that has passed a Filter.
func Caller(ctx context.Context) user.Info {
	caller, _ := ctx.Value(callerKey{}).(user.Info)
	return caller
}

// Wrap returns a handler that calls next only for requests that pass the filter.
func (f Filter) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := &recorder{ResponseWriter: w, filter: f, request: r}
		defer answer.record(http.StatusOK)
		if f.allow(answer, r) {
			next.ServeHTTP(answer, r.WithContext(context.WithValue(r.Context(), callerKey{}, answer.caller)))
		}
	})
}

// allow reports whether a request may pass. If not, it has written the error response.
func (f Filter) allow(w *recorder, r *http.Request) bool {
	who, ok, err := f.Authenticator.AuthenticateRequest(r)
	if err != nil || !ok || who.User.GetName() == "" {
		w.cause = err
		Refuse(w, http.StatusUnauthorized, "the request carries no valid credential")
		return false
	}
	w.caller = who.User
	// Otherwise the route that is authorized might not be the one that is served.
	p := r.URL.Path
	if p != "/" && (!path.IsAbs(p) || p == "//" || path.Clean(p) != strings.TrimSuffix(p, "/")) {
		Refuse(w, http.StatusBadRequest, `the path may have no empty, "." or ".." segment`)
		return false
	}
	decision, reason, err := f.Authorizer.Authorize(r.Context(), f.Attributes.GetRequestAttributes(who.User, r))
	switch {
	case err != nil:
		w.cause = err
		Refuse(w, http.StatusInternalServerError, "the rights of %q could not be checked: try again",
			who.User.GetName())
	case decision != authorizer.DecisionAllow:
		Refuse(w, http.StatusForbidden, "user %q may not %s %s: %s", who.User.GetName(), r.Method, r.URL.Path, reason)
	default:
		return true
	}
	return false
}

// Refuse answers with a Kubernetes Status, which kubectl shows.
func Refuse(w http.ResponseWriter, code int, format string, args ...any) {
	reason := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).ErrStatus.Reason
	WriteJSON(w, code, metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: fmt.Sprintf(format, args...),
	})
}

// WriteJSON answers with value.
func WriteJSON(w http.ResponseWriter, code int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the caller has disconnected
}

// recorder logs and counts a request as soon as its status is known, since a stream may last for days.
type recorder struct {
	http.ResponseWriter
	filter  Filter
	request *http.Request

	caller   user.Info
	cause    error
	recorded bool
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *recorder) WriteHeader(code int) {
	if code >= http.StatusOK {
		r.record(code)
	}
	r.ResponseWriter.WriteHeader(code)
}

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.record(http.StatusSwitchingProtocols)
	return http.NewResponseController(r.ResponseWriter).Hijack()
}

func (r *recorder) record(code int) {
	if r.recorded {
		return
	}
	r.recorded = true
	route, label, level, name := r.filter.Route(r.request), "other", zap.InfoLevel, ""
	if http.StatusText(code) != "" {
		label = strconv.Itoa(code)
	}
	r.filter.Requests.WithLabelValues(route, label).Inc()
	if r.caller != nil {
		name = r.caller.GetName()
	}
	if route == RouteDiscovery && (code == http.StatusOK || code == http.StatusNotFound) {
		level = zap.DebugLevel
	}
	// The query is not logged, because that of an exec contains the command line.
	r.filter.Log.Log(level, "request", zap.String("user", name), zap.String("method", r.request.Method),
		zap.String("path", r.request.URL.Path), zap.Int("code", code), zap.Error(r.cause))
}
