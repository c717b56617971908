//go:build linux || darwin

package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// releaseFiles returns a release of the required programs and kubelet, each holding its own name.
func releaseFiles() map[string]string {
	files := map[string]string{}
	for _, name := range append([]string{"kubelet"}, requiredBinaries...) {
		files[name] = name
		files[name+".sha256"] = fmt.Sprintf("%x\n", sha256.Sum256([]byte(name)))
	}
	return files
}

func serveRelease(t *testing.T, files map[string]string) release {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, found := files[strings.TrimPrefix(r.URL.Path, "/v1.2.3/bin/"+runtime.GOOS+"/"+runtime.GOARCH+"/")]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, content)
	}))
	t.Cleanup(server.Close)
	return release{url: server.URL}
}

func TestConcurrentCallersInstallOnce(t *testing.T) {
	source := serveRelease(t, releaseFiles())
	var installs atomic.Int32
	install := func(ctx context.Context, version, prefix string) error {
		installs.Add(1)
		return source.install(ctx, version, prefix)
	}
	prefix := filepath.Join(t.TempDir(), "kubernetes")
	// What a killed installation leaves.
	require.NoError(t, os.MkdirAll(prefix+".partial/bin/kubectl", 0o700))

	var callers errgroup.Group
	for range 4 {
		callers.Go(func() error {
			_, err := ensureInstalled(t.Context(), install, "1.2.3", prefix, io.Discard)
			return err
		})
	}
	require.NoError(t, callers.Wait())
	var progress strings.Builder
	dir, err := ensureInstalled(t.Context(), install, "1.2.3", prefix, &progress)
	require.NoError(t, err)
	assert.Empty(t, progress.String())
	assert.EqualValues(t, 1, installs.Load())
	kubelet, err := os.ReadFile(filepath.Join(dir, "kubelet"))
	require.NoError(t, err)
	assert.Equal(t, "kubelet", string(kubelet))
	assert.NoFileExists(t, filepath.Join(dir, "kubeadm"))
}

func TestABadReleaseInstallsNothing(t *testing.T) {
	for _, test := range []struct{ name, file, content, want string }{
		{"corrupt program", "kube-apiserver", "corrupt", "kube-apiserver has checksum"},
		{"corrupt optional program", "kubelet", "corrupt", "kubelet has checksum"},
		{"no checksum", "kubectl.sha256", "", "kubectl.sha256: 404"},
		{"no program", "kubectl", "", "kubectl: 404"},
	} {
		t.Run(test.name, func(t *testing.T) {
			files := releaseFiles()
			files[test.file] = test.content
			if test.content == "" {
				delete(files, test.file)
			}
			prefix := filepath.Join(t.TempDir(), "kubernetes")
			_, err := ensureInstalled(t.Context(), serveRelease(t, files).install, "1.2.3", prefix, io.Discard)
			require.ErrorContains(t, err, test.want)
			assert.NoDirExists(t, prefix)
			assert.NoDirExists(t, prefix+".partial")
		})
	}
}

func TestWaitingForAnotherInstallationCanBeCancelled(t *testing.T) {
	prefix := filepath.Join(t.TempDir(), "kubernetes")
	other := flock.New(prefix + ".lock")
	require.NoError(t, other.Lock())
	defer func() { assert.NoError(t, other.Unlock()) }()
	ctx, cancel := context.WithTimeout(t.Context(), probePeriod)
	defer cancel()
	_, err := ensureInstalled(ctx, nil, "1.2.3", prefix, io.Discard)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestBinariesSources(t *testing.T) {
	own, path := t.TempDir(), t.TempDir()
	t.Setenv(binariesVariable, own)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("PATH", path)
	require.NoError(t,
		os.WriteFile(filepath.Join(path, "micromamba"), []byte("#!/bin/sh\necho refused \"$@\"; exit 1"), 0o700))

	_, err := Binaries(t.Context(), "", nil)
	require.ErrorContains(t, err, "$SPOKELET_KUBE_BIN: "+own+" has no executable kube-apiserver")

	for _, name := range requiredBinaries {
		require.NoError(t, os.WriteFile(filepath.Join(own, name), nil, 0o700))
	}
	dir, err := Binaries(t.Context(), DefaultVersion, nil)
	require.NoError(t, err)
	assert.Equal(t, own, dir)

	var progress strings.Builder
	_, err = Binaries(t.Context(), "1.2.3", &progress)
	require.ErrorContains(t, err, "refused create")
	require.ErrorContains(t, err, "--override-channels -c conda-forge kubernetes-server==1.2.3")
	assert.Contains(t, progress.String(), "Installing Kubernetes 1.2.3")

	for _, version := range []string{"v1.34.3", "1.34", "../1.34.3"} {
		_, err = Binaries(t.Context(), version, nil)
		require.ErrorContains(t, err, "is not a Kubernetes version")
	}
}
