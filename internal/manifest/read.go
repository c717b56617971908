// Package manifest reads users' manifest files: YAML or JSON, in UTF-8 or in
// UTF-16 with a byte-order mark, with any line ending. Lists are unpacked, and
// scalars mean what they mean to kubectl. An error in a file starts with
// "file:line: ", and no objects come with it.
//
// One call reads at most 64 MiB and 50,000 documents. A file has at most
// 16 MiB, and a document 4 MiB. Values nest at most 100 deep. Aliases may add
// 16 MiB in all, counting each value as its text plus 32 bytes.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	mib              = 1 << 20
	maxTotalBytes    = 64 * mib
	maxFileBytes     = 16 * mib
	maxDocumentBytes = 4 * mib
	maxAliasBytes    = 16 * mib
	valueOverhead    = 32
	maxDocuments     = 50_000
	maxDepth         = 100
)

// Result is what was read. Input without objects is not an error.
type Result struct {
	// Objects are in the order of the input. Each has an apiVersion, a kind
	// and a name, and shares no memory with another.
	Objects []*unstructured.Unstructured
	// Skipped has "file:line: why" for each document that is not Kubernetes,
	// and "file: why" for each link to a folder.
	Skipped []string
}

// Decode reads one stream, which messages call name.
func Decode(name string, r io.Reader) (Result, error) {
	var c collector
	return c.finish(c.decode(name, r))
}

// Read reads files, folders, and stdin for "-". In a folder and below, it takes
// the .yaml, .yml and .json files in order of name, and passes over names that
// start with a dot.
func Read(paths []string, stdin io.Reader) (Result, error) {
	var c collector
	for _, p := range paths {
		if err := c.readPath(p, stdin); err != nil {
			return Result{}, err
		}
	}
	return c.result, nil
}

// ReadFS is Read for one file or folder of fsys. It follows links to files as
// far as fsys does: confine an untrusted folder with os.Root.
func ReadFS(fsys fs.FS, root string) (Result, error) {
	var c collector
	return c.finish(c.walk(fsys, path.Clean(root), ""))
}

// collector gathers the objects of one call, and counts against its limits.
type collector struct {
	result     Result
	seen       map[identity]place
	documents  int
	totalBytes int
	aliasBytes int
}

func (c *collector) finish(err error) (Result, error) {
	if err != nil {
		return Result{}, err
	}
	return c.result, nil
}

func (c *collector) readPath(name string, stdin io.Reader) error {
	if name == "-" {
		return c.decode("stdin", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return fileError(name, err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return fileError(name, err)
	}
	if info.IsDir() {
		return c.walk(os.DirFS(name), ".", name)
	}
	if err := refuseUnrendered(name); err != nil {
		return err
	}
	return c.decode(name, file)
}

// walk reads root. Messages put prefix before the names in fsys.
func (c *collector) walk(fsys fs.FS, root, prefix string) error {
	// Names first: a chart's templates would fail to parse before its
	// Chart.yaml was reached.
	var files []string
	err := fs.WalkDir(fsys, root, func(p string, entry fs.DirEntry, err error) error {
		name := filepath.Join(prefix, p)
		if err != nil {
			return fileError(name, err)
		}
		hidden := p != root && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() {
			return nil
		}
		info, err := fs.Stat(fsys, p)
		switch {
		case err == nil && info.IsDir():
			c.result.Skipped = append(c.result.Skipped, name+": a link to a folder is not followed")
			return nil
		case p != root && !isManifestName(p):
		case err != nil:
			return fileError(name, err)
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s: not a regular file; move it out of the folder", name)
		default:
			files = append(files, p)
		}
		return refuseUnrendered(name)
	})
	if err != nil {
		return err
	}
	for _, p := range files {
		if err := c.readFile(fsys, p, filepath.Join(prefix, p)); err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) readFile(fsys fs.FS, p, name string) error {
	file, err := fsys.Open(p)
	if err != nil {
		return fileError(name, err)
	}
	defer func() { _ = file.Close() }()
	return c.decode(name, file)
}

func isManifestName(name string) bool {
	ext := strings.ToLower(path.Ext(name))
	return ext == ".yaml" || ext == ".yml" || ext == ".json"
}

func refuseUnrendered(name string) error {
	var command string
	switch filepath.Base(name) {
	case "kustomization.yaml", "kustomization.yml", "Kustomization":
		command = "kubectl kustomize"
	case "Chart.yaml":
		command = "helm template"
	default:
		return nil
	}
	return fmt.Errorf("%s: render this folder first, with `%s`, and pipe the result to `-f -`", name, command)
}

// fileError names the file as the user knows it, and only once.
func fileError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
