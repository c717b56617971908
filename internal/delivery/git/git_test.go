package git

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValidateURL(t *testing.T) {
	for _, url := range []string{"https://example.com/a/b.git", "http://example.com:3000/a", "ssh://git@example.com:2222/a", "git@example.com:a/b.git"} {
		require.NoError(t, Remote{URL: url}.Validate(), url)
	}
	for want, urls := range map[string][]string{
		"must look like": {
			"", "file:///srv/repo", "file:/srv/repo", "/srv/repo", "../repo", "./a:b", `C:\repo`, "C:/repo", "git://example.com/a", "ext::program", "example.com/a",
			"https:/example.com/a", "https:///a", " https://example.com/a", "https://example.com/a\n", "ssh://example.com", "git@example.com:-flag", "-flag:a",
			"ssh://example.com/a%0Ab", "me:hunter2@example.com:a", "https://me:hunter2%zz@example.com/a", "https://me:hunter2/x@example.com/a",
		},
		"must not hold credentials": {"https://me:hunter2@example.com/a", "https://hunter2@example.com/a", "ssh://me:hunter2@example.com/a"},
		"must not hold a ?":         {"https://example.com/a?token=hunter2", "https://example.com/a#main"},
	} {
		for _, url := range urls {
			err := Remote{URL: url}.Validate()
			require.ErrorContains(t, err, want, url)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestValidateNamesAsGitDoes(t *testing.T) {
	for _, name := range []string{"main", "release/1.2", "v1.0.0+x", "größe", "a@b", "a b", "a..b", "a~1", "a^", "a:b", "a*", "a[", `a\b`, "a@{1}", "/a", "a/", "a//b", "a.", ".a", "a/.b", "a.lock", "a.lock/b", "a\n"} {
		valid := exec.Command("git", "check-ref-format", "refs/heads/"+name).Run() == nil
		assert.Equal(t, valid, Remote{URL: "https://example.com/a", Branch: name}.Validate() == nil, name)
		assert.Equal(t, valid, Remote{URL: "https://example.com/a", Revision: name}.Validate() == nil, name)
	}
}

// The hub needs go-git's protocol code. It must not link the rest, which reads ~/.ssh, asks an SSH agent or runs git.
func TestTheHubImportsOnlyGoGitsProtocol(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{join .Imports " "}}{{end}}`,
		".", "./webhook").Output()
	require.NoError(t, err)
	var imported []string
	for _, path := range strings.Fields(string(out)) {
		if rest, ok := strings.CutPrefix(path, "github.com/go-git/go-git/"); ok {
			imported = append(imported, rest)
		}
	}
	assert.ElementsMatch(t, []string{
		"v6/plumbing", "v6/plumbing/format/pktline",
		"v6/plumbing/protocol", "v6/plumbing/protocol/capability", "v6/plumbing/protocol/packp",
		"v6/plumbing/transport", "v6/plumbing/transport/http", "v6/storage", "v6/storage/memory",
	}, imported)

	out, err = exec.Command("go", "list", "-deps", ".", "./webhook").Output()
	require.NoError(t, err)
	for _, banned := range []string{"go-git/v5", "transport/ssh", "transport/file", "ssh_config", "crypto/ssh/agent"} {
		assert.NotContains(t, string(out), banned)
	}
}
