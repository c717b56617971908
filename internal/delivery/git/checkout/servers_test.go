package checkout

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/demo/gitserver"
)

// offering serves r in protocol version 0, with the given capabilities in place
// of Git's own. It rejects a fetch whose request does not contain required.
func (r repo) offering(capabilities, required string) string {
	head := r.git("", "rev-parse", "main")
	return serve(r.t, func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet {
			w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
			_, _ = io.WriteString(w, packet("# service=git-upload-pack\n")+"0000"+
				packet(head+" HEAD\x00"+capabilities+"\n")+packet(head+" refs/heads/main\n")+"0000")
			return
		}
		body, _ := io.ReadAll(req.Body)
		if !strings.Contains(string(body), required) {
			http.Error(w, "clients must support "+required, http.StatusBadRequest)
			return
		}
		req.Body = io.NopCloser(strings.NewReader(string(body)))
		r.ServeHTTP(w, req)
	}) + "/r.git"
}

func TestServersWithOtherCapabilities(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	old := r.commit("main", files{"a": "1"})
	r.commit("main", files{"a": "2"})
	const azure = " multi_ack thin-pack side-band side-band-64k no-progress multi_ack_detailed no-done shallow " +
		"allow-tip-sha1-in-want filter symref=HEAD:refs/heads/main"
	for name, url := range map[string]string{
		"Azure DevOps":          r.offering(azure, "multi_ack"),
		"an unknown capability": r.offering("side-band-64k made-up shallow made-up-too=1", "side-band-64k"),
		"no capabilities":       r.offering("", "want"),
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, files{"a": "2"}, fetched(t, git.Remote{URL: url}))
			assert.Equal(t, files{"a": "1"}, fetched(t, git.Remote{URL: url, Revision: old}))
		})
	}
}

func TestAListOfRefsThatIsCutShortIsAnError(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	r.commit("main", files{"a": "1"})
	url := serve(t, func(w http.ResponseWriter, req *http.Request) {
		whole := httptest.NewRecorder()
		r.ServeHTTP(whole, req)
		w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
		if req.Method == http.MethodGet {
			_, _ = whole.Body.WriteTo(w)
		}
	})
	refused(t, git.Remote{URL: url + "/r.git", Branch: "main"}, "broke off")
}

func TestABranchThatIsAnAliasOfAnother(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	r.commit("main", files{"a": "1"})
	r.git("", "symbolic-ref", "refs/heads/master", "refs/heads/main")
	for _, url := range []string{r.URL("r"), r.version0()} {
		assert.Equal(t, files{"a": "1"}, fetched(t, git.Remote{URL: url, Branch: "master"}))
	}
}
