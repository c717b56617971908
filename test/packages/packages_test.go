// Package packages installs Spokelet as its users do, and runs it outside the checkout.
package packages

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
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
	for _, name := range []string{"spokectl", "spokelet", "spokelet-hub", "spokelet-gce"} {
		assert.Contains(t, run(t, installed.Path(name), "version"), version)
	}
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, run(t, installed.Path("spokectl"), "completion", shell), "spokectl")
	}
	assert.Contains(t, run(t, installed.Path("spokectl"), "__complete", "get", ""), "clusters")
	assert.Contains(t, run(t, installed.Path("spokelet-gce"), "preload-script", "--role", "node", "--version", "1.34.3"),
		"version='1.34.3'")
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
	assert.FileExists(t, name+"/manifests/gce/crds/spokelet.io_gcemachines.yaml")
	use(t, harness.Programs(filepath.Join(dist, name)), " test ")
}

// TestDistImageOfGCE checks that spokelet-gce has an image to itself, with the roots that Google's API needs.
func TestDistImageOfGCE(t *testing.T) {
	root, dist := checkout(t), t.TempDir()
	run(t, "go", "-C", root, "run", "./hack/release", "--version", "test", "--out", dist, "image", "--gce", "--platforms",
		"linux/"+runtime.GOARCH)
	t.Chdir(dist)
	run(t, "tar", "xf", "spokelet-gce-test-image-"+runtime.GOARCH+".tar")
	layers, err := filepath.Glob("*.tar.gz")
	require.NoError(t, err)
	require.Len(t, layers, 1)
	files := slices.DeleteFunc(strings.Fields(run(t, "tar", "tzf", layers[0])),
		func(name string) bool { return strings.HasSuffix(name, "/") })
	assert.ElementsMatch(t, []string{"usr/local/bin/spokelet-gce", "etc/ssl/certs/ca-certificates.crt"}, files)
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
