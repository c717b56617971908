package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachNodePullsItsOwnImage(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/spokelet:v1")
	require.NoError(t, err)
	arches := []string{"amd64", "arm64"}
	var images []v1.Image
	for _, arch := range arches {
		image, err := assemble(platform{"linux", arch}, arch, "v1", []file{{"bin/" + arch, 0o755, []byte(arch)}})
		require.NoError(t, err)
		images = append(images, image)
	}
	require.NoError(t, push(t.Context(), tag, images))

	for _, arch := range arches {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, "65532:65532", config.Config.User)
		assert.Equal(t, []string{arch}, config.Config.Cmd)
		modes, content := map[string]int64{}, tar.NewReader(mutate.Extract(image))
		for header, err := content.Next(); err == nil; header, err = content.Next() {
			modes[header.FileInfo().Name()] = header.Mode
		}
		assert.Equal(t, map[string]int64{"bin": 0o755, arch: 0o755}, modes)
	}
}

func TestBadInputIsRefusedBeforeCompiling(t *testing.T) {
	b := builder{version: "v1", out: t.TempDir()}
	require.ErrorContains(t, b.images(t.Context(), imageOptions{push: "spokelet:v1"}), "REGISTRY/NAME:TAG")
	require.ErrorContains(t, b.images(t.Context(), imageOptions{platforms: []string{"arm64"}}), "linux/arm64")
	require.ErrorContains(t, b.images(t.Context(), imageOptions{caBundle: "main.go"}), "CA_BUNDLE")
}

func TestZip(t *testing.T) {
	data, err := zipped([]file{{"dir/spokectl.exe", 0o755, []byte("program")}})
	require.NoError(t, err)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	content, err := fs.ReadFile(archive, "dir/spokectl.exe")
	require.NoError(t, err)
	assert.Equal(t, "program", string(content))
}
