// Package webhook lets a Git host tell the hub that a repository has changed. A
// request only triggers a fetch: the signature of its body is checked, but the
// body is never parsed.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxBody     = 5 << 20
	readTimeout = 10 * time.Second

	perSecond, burst = 5, 20
	// Each path is hashed to one of a fixed number of rate limiters. So made-up paths
	// cost no memory, and a flood of requests to one path does not affect most others.
	limiterCount = 64
)

var route = regexp.MustCompile(`^/([a-z0-9][a-z0-9-]{0,62})/([a-z0-9][a-z0-9.-]{0,252})$`)

// signatureHeaders carry an HMAC-SHA256 of the body: from GitHub, Bitbucket, Gitea and Gogs.
var signatureHeaders = []string{"X-Hub-Signature-256", "X-Hub-Signature", "X-Gitea-Signature", "X-Gogs-Signature"}

// SecretFunc returns a GitRepo's webhook secret, and whether it has one.
type SecretFunc func(ctx context.Context, namespace, name string) ([]byte, bool)

type handler struct {
	secret   SecretFunc
	trigger  func(namespace, name string)
	seed     maphash.Seed
	limiters [limiterCount]*rate.Limiter
}

// Handler serves POST /NAMESPACE/NAME. It calls trigger for a request that is
// signed with the GitRepo's webhook secret. Anyone can send a request, so secret should be cheap.
func Handler(secret SecretFunc, trigger func(namespace, name string)) http.Handler {
	h := &handler{secret: secret, trigger: trigger, seed: maphash.MakeSeed()}
	for i := range h.limiters {
		h.limiters[i] = rate.NewLimiter(perSecond, burst)
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The error only says that this ResponseWriter does not support deadlines.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
	match := route.FindStringSubmatch(r.URL.Path)
	switch {
	case match == nil:
		http.Error(w, "the path must be /NAMESPACE/NAME of a GitRepo", http.StatusNotFound)
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "use POST", http.StatusMethodNotAllowed)
	case r.ContentLength > maxBody:
		tooLarge(w)
	case !h.limiters[maphash.String(h.seed, r.URL.Path)%limiterCount].Allow():
		w.Header().Set("Retry-After", "1")
		http.Error(w, "too many calls: try again in a second", http.StatusTooManyRequests)
	default:
		h.verify(w, r, match[1], match[2])
	}
}

func (h *handler) verify(w http.ResponseWriter, r *http.Request, namespace, name string) {
	key, known := h.secret(r.Context(), namespace, name)
	if key = bytes.TrimRight(key, "\r\n"); !known || len(key) == 0 {
		// Check against a random key, so that the response and its timing do not reveal which GitRepos exist.
		key = []byte(rand.Text())
	}
	mac := hmac.New(sha256.New, key)
	_, err := io.Copy(mac, http.MaxBytesReader(w, r.Body, maxBody))
	switch _, large := errors.AsType[*http.MaxBytesError](err); {
	case large:
		tooLarge(w)
	case err != nil:
		http.Error(w, "the body could not be read", http.StatusBadRequest)
	case !authenticated(r.Header, key, mac.Sum(nil)):
		const message = "no such repository, or a wrong signature: check the URL and the webhook's secret"
		http.Error(w, message, http.StatusUnauthorized)
	default:
		h.trigger(namespace, name)
		w.WriteHeader(http.StatusAccepted)
	}
}

func authenticated(header http.Header, key, signature []byte) bool {
	for _, name := range signatureHeaders {
		given, err := hex.DecodeString(strings.TrimPrefix(header.Get(name), "sha256="))
		if err == nil && hmac.Equal(given, signature) {
			return true
		}
	}
	// GitLab sends the secret itself. Comparing hashes hides its length.
	given, want := sha256.Sum256([]byte(header.Get("X-Gitlab-Token"))), sha256.Sum256(key)
	return hmac.Equal(given[:], want[:])
}

func tooLarge(w http.ResponseWriter) {
	http.Error(w, "the body is larger than the limit of 5 MiB", http.StatusRequestEntityTooLarge)
}
