package webhook

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// The example in GitHub's guide to validating deliveries.
const (
	secret    = "It's a Secret to Everybody"
	body      = "Hello, World!"
	signature = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
)

type hook struct {
	http.Handler
	triggered []string
}

func newHook() *hook {
	h := &hook{}
	h.Handler = Handler(func(_ context.Context, _, name string) ([]byte, bool) {
		key, ok := map[string]string{"apps": secret + "\r\n", "blank": "\n", "other": "another"}[name]
		return []byte(key), ok
	}, func(namespace, name string) { h.triggered = append(h.triggered, namespace+"/"+name) })
	return h
}

func (h *hook) call(method, path string, content io.Reader, header, value string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, content), httptest.NewRecorder()
	r.Header.Set(header, value)
	h.ServeHTTP(w, r)
	return w
}

func (h *hook) post(path, content, header, value string) *httptest.ResponseRecorder {
	return h.call(http.MethodPost, path, strings.NewReader(content), header, value)
}

func TestEachHostsProof(t *testing.T) {
	for header, proof := range map[string]string{
		"X-Hub-Signature-256": "sha256=" + signature, "X-Hub-Signature": "sha256=" + signature,
		"X-Gitea-Signature": signature, "X-Gogs-Signature": signature, "X-Gitlab-Token": secret,
	} {
		h := newHook()
		unknown := h.post("/team/missing", body, header, proof)
		assert.Equal(t, http.StatusUnauthorized, unknown.Code)
		assert.Equal(t, unknown, h.post("/team/other", body, header, proof), header)
		assert.Equal(t, unknown, h.post("/team/apps", body, header, proof[:len(proof)-2]), header)
		for _, name := range []string{"apps", "blank", "missing"} {
			assert.Equal(t, unknown, h.post("/team/"+name, body, header, ""), header)
		}
		assert.Empty(t, h.triggered)
		assert.Equal(t, http.StatusAccepted, h.post("/team/apps", body, header, proof).Code, header)
		assert.Equal(t, []string{"team/apps"}, h.triggered)
	}
}

func TestRefusals(t *testing.T) {
	h := newHook()
	assert.Equal(t, http.StatusUnauthorized, h.post("/team/apps", body+"!", "X-Gitea-Signature", signature).Code)
	assert.Equal(t, http.StatusMethodNotAllowed, h.call(http.MethodGet, "/team/apps", nil, "X-Gitlab-Token", secret).Code)
	for _, path := range []string{"/", "/apps", "/team/apps/more", "/../apps"} {
		assert.Equal(t, http.StatusNotFound, h.post(path, body, "X-Gitlab-Token", secret).Code, path)
	}
	large := strings.Repeat("x", maxBody+1)
	assert.Equal(t, http.StatusRequestEntityTooLarge, h.post("/team/apps", large, "X-Gitlab-Token", secret).Code)
	undeclared := io.MultiReader(strings.NewReader(large))
	assert.Equal(t, http.StatusRequestEntityTooLarge,
		h.call(http.MethodPost, "/team/apps", undeclared, "X-Gitlab-Token", secret).Code)
	assert.Empty(t, h.triggered)
}

func TestRateIsLimitedAlikeForUnknownNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for path, usual := range map[string]int{"/team/apps": http.StatusAccepted, "/team/missing": http.StatusUnauthorized} {
			h := newHook()
			for range burst {
				assert.Equal(t, usual, h.post(path, body, "X-Gitlab-Token", secret).Code)
			}
			assert.Equal(t, http.StatusTooManyRequests, h.post(path, body, "X-Gitlab-Token", secret).Code)
			time.Sleep(time.Second)
			assert.Equal(t, usual, h.post(path, body, "X-Gitlab-Token", secret).Code)
		}
	})
}
