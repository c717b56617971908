// Package chartserver publishes Helm charts for tests.
package chartserver

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/require"
)

// Pack returns the archive of a chart's files.
func Pack(t *testing.T, files map[string]string) string {
	t.Helper()
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		require.NoError(t,
			archive.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(files[name]))}))
		_, err := io.WriteString(archive, files[name])
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, zipper.Close())
	return packed.String()
}

// Publish returns a chart repository under /charts and an OCI registry under /v2/team,
// each with these versions of the chart "app". Its files lack only the Chart.yaml.
func Publish(t *testing.T, files map[string]string, versions ...string) *http.ServeMux {
	t.Helper()
	mux, oci := http.NewServeMux(), registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	mux.Handle("/v2/", oci)
	serve := func(path, body string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	push := func(method, path, mediaType, body string) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(body)))
		request, recorder := httptest.NewRequest(method, "/v2/team/app/"+path+"?digest="+digest,
			strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", mediaType)
		oci.ServeHTTP(recorder, request)
		require.Equal(t, http.StatusCreated, recorder.Code)
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, mediaType, digest, len(body))
	}
	index := "apiVersion: v1\nentries:\n  aardvark:\n  - {name: aardvark, version: 9.0.0, urls: [gone.tgz]}\n  app:\n"
	files = maps.Clone(files)
	for _, version := range versions {
		files["Chart.yaml"] = "apiVersion: v2\nname: app\nversion: " + version + "\n"
		packed := Pack(t, files)
		serve("/charts/app-"+version+".tgz", packed)
		index += fmt.Sprintf("  - name: app\n    version: %s\n    urls:\n    - app-%[1]s.tgz\n", version)
		push(
			http.MethodPut,
			"manifests/"+strings.ReplaceAll(version, "+", "_"),
			"application/vnd.oci.image.manifest.v1+json",
			fmt.Sprintf(
				`{"schemaVersion": 2, "config": %s, "layers": [%s]}`,
				push(http.MethodPost, "blobs/uploads/", "application/vnd.cncf.helm.config.v1+json",
					`{"name": "app", "version": "`+version+`"}`),
				push(http.MethodPost, "blobs/uploads/", "application/vnd.cncf.helm.chart.content.v1.tar+gzip", packed),
			),
		)
	}
	serve("/charts/index.yaml",
		index+"  zebra:\n  - {name: zebra, version: 9.0.0, urls: [gone.tgz]}\ngenerated: \"2024-01-01T00:00:00Z\"\n")
	return mux
}
