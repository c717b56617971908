package manifest

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func tree(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

// enter makes a real folder with files the working directory.
func enter(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS(".", tree(files)))
}

func names(result Result) string {
	var all []string
	for _, obj := range result.Objects {
		all = append(all, obj.GetName())
	}
	return strings.Join(all, " ")
}

func TestReadFoldersFilesAndStdin(t *testing.T) {
	files := map[string]string{
		".app/b.YAML":       configMap("b"),
		".app/a.yml":        configMap("a"),
		".app/c/d.Json":     `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "d"}}`,
		".app/e.yaml/f.yml": configMap("f"),
		".app/values.yaml":  "replicas: 3",
		".app/README.md":    "a: b: c",
		".app/._a.yml":      "\xff",
		".app/.git/x.yaml":  "a: b: c",
		"plain.txt":         configMap("plain"),
	}
	enter(t, files)
	result, err := Read([]string{"plain.txt", "-", ".app/"}, strings.NewReader(configMap("piped")))
	require.NoError(t, err)
	require.Equal(t, "plain piped a b d f", names(result))
	require.Len(t, result.Skipped, 1)
	require.Contains(t, result.Skipped[0], ".app/values.yaml:1: ")

	fromFS, err := ReadFS(tree(files), "./.app/")
	require.NoError(t, err)
	require.Equal(t, Result{Objects: result.Objects[2:], Skipped: result.Skipped}, fromFS)

	fromFS, err = ReadFS(tree(files), "plain.txt")
	require.NoError(t, err)
	require.Equal(t, "plain", names(fromFS))
}

func TestReadErrors(t *testing.T) {
	enter(t, map[string]string{
		"twice/a.yaml":              configMap("a"),
		"twice/b/c.yaml":            "---\n" + configMap("a"),
		"chart/A.yaml":              "a: b: c",
		"chart/Chart.yaml":          "apiVersion: v2",
		"k/base/kustomization.yaml": "resources: []",
		"bare/Kustomization":        "resources: []",
	})
	for path, want := range map[string]string{
		"twice":                     `twice/b/c.yaml:2: ConfigMap "a" is also at twice/a.yaml:1; remove one`,
		"chart":                     "chart/Chart.yaml: render this folder first, with `helm template`, and pipe the result to `-f -`",
		"k":                         "k/base/kustomization.yaml: render this folder first, with `kubectl kustomize`",
		"k/base/kustomization.yaml": "render this folder first",
		"bare":                      "render this folder first",
	} {
		result, err := Read([]string{path}, nil)
		require.ErrorContains(t, err, want)
		require.Empty(t, result.Objects)
	}
	_, err := Read([]string{"twice/a.yaml", "-"}, strings.NewReader(configMap("a")))
	require.ErrorContains(t, err, `stdin:1: ConfigMap "a" is also at twice/a.yaml:1`)
	_, err = Read([]string{"gone"}, nil)
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = ReadFS(tree(nil), "gone")
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = ReadFS(fstest.MapFS{"pipe.yaml": {Mode: fs.ModeNamedPipe}}, ".")
	require.ErrorContains(t, err, "pipe.yaml: not a regular file")
}

func TestLinks(t *testing.T) {
	enter(t, map[string]string{"app/a.yaml": configMap("a"), "outside.yaml": configMap("outside")})
	require.NoError(t, os.Symlink("../outside.yaml", "app/b.yaml"))
	require.NoError(t, os.Symlink(".", "app/loop"))
	require.NoError(t, os.Symlink("app", "link"))

	result, err := Read([]string{"link"}, nil)
	require.NoError(t, err)
	require.Equal(t, "a outside", names(result))
	require.Equal(t, []string{"link/loop: a link to a folder is not followed"}, result.Skipped)

	root, err := os.OpenRoot("app")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, root.Close()) })
	_, err = ReadFS(root.FS(), ".")
	require.ErrorContains(t, err, "b.yaml: path escapes")
}
