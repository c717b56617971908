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
	require.Equal(t, ".app/c/d.Json:1", result.Places[4])
}

func TestFoldersToRenderAreLeftToTheCaller(t *testing.T) {
	enter(t, map[string]string{
		"chart/A.yaml":              "a: b: c",
		"chart/Chart.YAML":          "apiVersion: v2",
		"k/a.yaml":                  configMap("a"),
		"k/base/kustomization.yaml": "resources: []",
		"bare/Kustomization":        "resources: []",
	})
	result, err := Read([]string{"chart/", "k", "bare/Kustomization"}, nil)
	require.NoError(t, err)
	require.Equal(t, "a", names(result))
	require.Equal(t, []string{"chart", "k/base", "bare"}, result.Unrendered)
}

func TestReadErrors(t *testing.T) {
	enter(t, map[string]string{"twice/a.yaml": configMap("a"), "twice/b/c.yaml": "---\n" + configMap("a")})
	result, err := Read([]string{"twice"}, nil)
	require.ErrorContains(t, err, `twice/b/c.yaml:2: ConfigMap "a" is also at twice/a.yaml:1; remove one`)
	require.Empty(t, result.Objects)
	_, err = Read([]string{"twice/a.yaml", "-"}, strings.NewReader(configMap("a")))
	require.ErrorContains(t, err, `stdin:1: ConfigMap "a" is also at twice/a.yaml:1`)
	_, err = Read([]string{"gone"}, nil)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, os.Symlink(os.DevNull, "device.yaml"))
	_, err = Read([]string{"."}, nil)
	require.ErrorContains(t, err, "device.yaml: not a regular file")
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
}
