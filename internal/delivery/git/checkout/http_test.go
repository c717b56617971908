package checkout

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/demo/gitserver"
)

func TestPrivateCAAndPassword(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{TLS: true, Username: "me", Password: "hunter 2"})
	r.commit("main", files{"a": "1"})
	remote := r.remote()
	refused(t, remote, "asks for credentials")
	remote.Credentials = secret("username", "me\n", "password", "hunter 2\r\n")
	assert.Equal(t, files{"a": "1"}, fetched(t, remote))

	// The connection that this left open must not serve other settings.
	remote.CA = nil
	refused(t, remote, "unknown CA")
	remote.CA = newRepo(t, gitserver.Options{TLS: true}).CA
	refused(t, remote, "unknown CA")
	remote.CA = []byte("ca.pem")
	refused(t, remote, "holds no certificate")
	remote.CA, remote.Credentials = r.CA, secret("username", "me", "password", "hunter3")
	assert.NotContains(t, refused(t, remote, "refused the credentials"), "hunter")
}

func TestRedirectsStayOnTheirServer(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	r.commit("main", files{"a": "1"})
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("another server was called") })
	own := serve(t, func(w http.ResponseWriter, req *http.Request) {
		assert.Equal(t, "Bearer hunter2", req.Header.Get("Authorization"))
		to := map[string]string{"/renamed/info/refs": "/r.git", "/moved/info/refs": other + "/hunter2", "/loop/info/refs": "/loop"}[req.URL.Path]
		if to == "" {
			r.ServeHTTP(w, req)
			return
		}
		http.Redirect(w, req, to+"/info/refs?"+req.URL.RawQuery, http.StatusMovedPermanently)
	})
	token := secret("bearerToken", "hunter2\n")
	assert.Equal(t, files{"a": "1"}, fetched(t, git.Remote{URL: own + "/renamed/", Credentials: token}))
	assert.NotContains(t, refused(t, git.Remote{URL: own + "/moved", Credentials: token}, "redirects to "+other),
		"hunter2")
	refused(t, git.Remote{URL: own + "/loop", Credentials: token}, "without end")
}

func TestPollsShareAConnection(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	var mu sync.Mutex
	calls := map[string]int{}
	remote := git.Remote{URL: serve(t, func(w http.ResponseWriter, req *http.Request) {
		mu.Lock()
		calls[req.RemoteAddr]++
		mu.Unlock()
		r.ServeHTTP(w, req)
	}) + "/r.git"}
	for i := range 5 {
		remote.Revision = ""
		want := r.commit("main", files{"a": fmt.Sprint(i)})
		for _, remote.Revision = range []string{"", want} {
			got, err := git.Resolve(t.Context(), remote)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, calls, 1)
	for _, n := range calls {
		assert.Equal(t, 10, n, "two requests a poll, and none for a commit id")
	}
}

func packet(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }

func TestServersThatMisbehave(t *testing.T) {
	t.Parallel()
	id := strings.Repeat("1", 40)
	head := packet(id + " HEAD\x00side-band-64k")
	for _, c := range []struct{ refs, pack, want string }{
		{"<html>", "", "not Git's protocol"},
		{head, "", "broke off"},
		{packet("x HEAD") + "0000", "", "not Git's protocol"},
		{packet("ERR hunter2\nis\x1b wrong"), "", "said: *** is wrong"},
		{head + strings.Repeat(packet(id+" refs/"+strings.Repeat("x", 60_000)), 600), "", "limit of 32 MiB"},
		{head + "0000", packet("NAK") + packet("\x01PACK\x00\x00\x00\x02\x00\x00\x00\x01"), "cut short"},
		{head + "0000", packet("NAK") + packet("\x03hunter2 has expired"), "*** has expired"},
	} {
		refused(
			t,
			git.Remote{Credentials: secret("password", "hunter2"), URL: serve(t, func(w http.ResponseWriter, req *http.Request) {
				kind, answer := "advertisement", c.refs
				if req.Method == http.MethodPost {
					kind, answer = "result", c.pack
				}
				w.Header().Set("Content-Type", "application/x-git-upload-pack-"+kind)
				_, _ = io.WriteString(w, answer)
			})},
			c.want,
		)
	}
	page := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }))
	defer page.Close()
	refused(t, git.Remote{URL: page.URL}, "did not answer as a Git server")
	refused(t, git.Remote{URL: "https://" + page.Listener.Addr().String()}, "does not speak TLS")

	ctx, cancel := context.WithCancel(t.Context())
	_, err := git.Resolve(ctx, git.Remote{URL: serve(t, func(_ http.ResponseWriter, req *http.Request) {
		cancel()
		<-req.Context().Done()
	})})
	require.ErrorIs(t, err, context.Canceled)
}

func TestAServerThatServesOnlyWhatARefPointsAt(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	old := r.commit("main", files{"a": "1"})
	r.commit("main", files{"a": "2"})
	url := serve(t, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if strings.Contains(string(body), "want "+old) {
			w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
			_, _ = io.WriteString(w, packet("ERR want "+old+" not valid"))
			return
		}
		req.Body = io.NopCloser(strings.NewReader(string(body)))
		r.ServeHTTP(w, req)
	})
	assert.Equal(t, files{"a": "1"}, fetched(t, git.Remote{URL: url + "/r.git", Revision: old}))
}
