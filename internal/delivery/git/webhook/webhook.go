// Package webhook lets a Git host say that a repository has changed. A call
// only triggers a fetch: its body is signed, but never parsed.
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
	maxBody  = 5 << 20
	readTime = 10 * time.Second

	perSecond, burst = 5, 20
	// Paths share a fixed number of limiters. So made-up names cost no memory
	// and are limited as real ones are, and a flood at one leaves most others alone.
	lanes = 64
)

var route = regexp.MustCompile(`^/([a-z0-9][a-z0-9-]{0,62})/([a-z0-9][a-z0-9.-]{0,252})$`)

// signatureHeaders carry an HMAC-SHA256 of the body: from GitHub, Bitbucket, Gitea and Gogs.
var signatureHeaders = []string{"X-Hub-Signature-256", "X-Hub-Signature", "X-Gitea-Signature", "X-Gogs-Signature"}

type handler struct {
	secret   func(ctx context.Context, namespace, name string) ([]byte, bool)
	trigger  func(namespace, name string)
	seed     maphash.Seed
	limiters [lanes]*rate.Limiter
}

// Handler serves POST /NAMESPACE/NAME. It calls trigger for a request that
// proves the repository's secret. Callers are anonymous, so secret should be cheap.
func Handler(secret func(ctx context.Context, namespace, name string) ([]byte, bool), trigger func(namespace, name string)) http.Handler {
	h := &handler{secret: secret, trigger: trigger, seed: maphash.MakeSeed()}
	for i := range h.limiters {
		h.limiters[i] = rate.NewLimiter(perSecond, burst)
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTime)) // not every writer has deadlines
	match := route.FindStringSubmatch(r.URL.Path)
	switch {
	case match == nil:
		http.Error(w, "the path must be /NAMESPACE/NAME of a GitRepo", http.StatusNotFound)
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "use POST", http.StatusMethodNotAllowed)
	case r.ContentLength > maxBody:
		tooLarge(w)
	case !h.limiters[maphash.String(h.seed, r.URL.Path)%lanes].Allow():
		w.Header().Set("Retry-After", "1")
		http.Error(w, "too many calls: try again in a second", http.StatusTooManyRequests)
	default:
		h.verify(w, r, match[1], match[2])
	}
}

func (h *handler) verify(w http.ResponseWriter, r *http.Request, namespace, name string) {
	key, known := h.secret(r.Context(), namespace, name)
	if key = bytes.TrimRight(key, "\r\n"); !known || len(key) == 0 {
		// The same work follows, with a key that no caller has.
		key = []byte(rand.Text())
	}
	mac := hmac.New(sha256.New, key)
	_, err := io.Copy(mac, http.MaxBytesReader(w, r.Body, maxBody))
	switch _, large := errors.AsType[*http.MaxBytesError](err); {
	case large:
		tooLarge(w)
	case err != nil:
		http.Error(w, "the body could not be read", http.StatusBadRequest)
	case !proves(r.Header, key, mac.Sum(nil)):
		http.Error(w, "no such repository, or a wrong signature: check the URL and the webhook's secret", http.StatusUnauthorized)
	default:
		h.trigger(namespace, name)
		w.WriteHeader(http.StatusAccepted)
	}
}

func proves(header http.Header, key, signature []byte) bool {
	for _, name := range signatureHeaders {
		if given, err := hex.DecodeString(strings.TrimPrefix(header.Get(name), "sha256=")); err == nil && hmac.Equal(given, signature) {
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
