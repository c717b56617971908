// Package packages installs Spokelet as its users do, and runs it outside the checkout.
package packages

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/test/harness"
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	result, err := harness.Run(t.Context(), "", program, args...)
	require.NoError(t, err)
	return strings.TrimSpace(result.Stdout)
}

// checkout returns the repository, and leaves it.
func checkout(t *testing.T) string {
	if os.Getenv("SPOKELET_TEST_PACKAGES") == "" {
		t.Skip("run `make test-dist` or `make test-go-install`")
	}
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	return root
}

func use(t *testing.T, installed harness.Programs, version string) {
	for _, name := range []string{"spokectl", "spokelet", "spokelet-hub"} {
		assert.Contains(t, run(t, installed.Path(name), "version"), version)
	}
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, run(t, installed.Path("spokectl"), "completion", shell), "spokectl")
	}
	assert.Contains(t, run(t, installed.Path("spokectl"), "__complete", "get", ""), "clusters")
	run(t, installed.Path("spokectl"), "demo", "--exit")
}

func TestDist(t *testing.T) {
	root, dist := checkout(t), t.TempDir()
	run(t, "make", "-C", root, "dist", "VERSION=test", "DIST="+dist, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	t.Chdir(dist)
	name := "spokelet-test-" + runtime.GOOS + "-" + runtime.GOARCH
	assert.Equal(t, name+".tar.gz: OK", run(t, "sha256sum", "-c", "SHA256SUMS"))
	run(t, "tar", "xzf", name+".tar.gz")
	assert.FileExists(t, name+"/manifests/agent/templates/_shared.tpl")
	use(t, harness.Programs(filepath.Join(dist, name)), " test ")
}

// TestGoInstall installs the last commit. Git is told to find the module's address in the checkout.
func TestGoInstall(t *testing.T) {
	const module = "github.com/spokelet/spokelet"
	root, bin := checkout(t), t.TempDir()
	commit := run(t, "git", "-C", root, "rev-parse", "HEAD")
	for key, value := range map[string]string{
		"GOBIN": bin, "GOPRIVATE": module, "GIT_ALLOW_PROTOCOL": "file",
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + root + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
	} {
		t.Setenv(key, value)
	}
	run(t, "go", "install", module+"/cmd/...@"+commit)
	use(t, harness.Programs(bin), commit[:12])
}
