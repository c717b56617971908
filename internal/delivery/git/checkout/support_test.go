package checkout

import (
	"encoding/hex"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/demo/gitserver"
)

type files = map[string]string

// repo is the one repository of a real Git server.
type repo struct {
	*gitserver.Server
	t *testing.T
}

func newRepo(t *testing.T, options gitserver.Options) repo {
	t.Helper()
	server, err := gitserver.Start(t.TempDir(), options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return repo{server, t}
}

func (r repo) remote() git.Remote { return git.Remote{URL: r.URL("r"), CA: r.CA} }

func (r repo) commit(branch string, tree files) string {
	r.t.Helper()
	id, err := r.Commit("r", branch, tree)
	require.NoError(r.t, err)
	return id
}

func (r repo) git(input string, args ...string) string {
	r.t.Helper()
	out, err := r.Git("r", input, args...)
	require.NoError(r.t, err)
	return out
}

func (r repo) blob(content string) string { return r.git(content, "hash-object", "-w", "--stdin") }

// tree stores entries of the form "ID MODE NAME", with none of git's checks.
func (r repo) tree(entries ...string) string {
	var raw strings.Builder
	for _, entry := range entries {
		id, err := hex.DecodeString(entry[:40])
		require.NoError(r.t, err)
		raw.WriteString(entry[41:] + "\x00" + string(id))
	}
	return r.git(raw.String(), "hash-object", "-w", "--stdin", "--literally", "-t", "tree")
}

// publish makes tree the whole of the branch main.
func (r repo) publish(tree string) {
	r.git("", "update-ref", "refs/heads/main", r.git("", "commit-tree", "-m", "Update", tree))
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func secret(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return data
}

// fetch does as the hub does, and returns all that was written in or beside the folder.
func (l limits) fetch(t *testing.T, remote git.Remote) (result git.Result, written files, err error) {
	t.Helper()
	commit, err := git.Resolve(t.Context(), remote)
	if err != nil {
		return result, nil, err
	}
	parent := t.TempDir()
	dir := filepath.Join(parent, "checkout")
	require.NoError(t, os.Mkdir(dir, 0o700))
	result, err = l.run(t.Context(), git.Request{Remote: remote, Commit: commit, Dir: dir})
	written = files{}
	require.NoError(t, filepath.WalkDir(parent, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(path, dir+"/")
		if entry.Type() == fs.ModeSymlink {
			target, err := os.Readlink(path)
			written[name] = "-> " + target
			return err
		}
		content, err := os.ReadFile(path)
		written[name] = string(content)
		return err
	}))
	return result, written, err
}

func refused(t *testing.T, remote git.Remote, want string) string {
	t.Helper()
	_, written, err := standard.fetch(t, remote)
	require.ErrorContains(t, err, want)
	require.Empty(t, written)
	return err.Error()
}

func fetched(t *testing.T, remote git.Remote) files {
	t.Helper()
	_, written, err := standard.fetch(t, remote)
	require.NoError(t, err)
	return written
}
