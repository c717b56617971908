// Package manifest reads users' manifest files: YAML or JSON, in UTF-8 or in
// UTF-16 with a byte-order mark, with any line ending. Lists are unpacked, and
// scalars mean what they mean to kubectl. An error in a file starts with
// "file:line: ", and no objects come with it.
//
// One call reads at most 64 MiB, 50,000 documents and 1,000,000 keys and values.
// A file has at most 16 MiB, and a document 4 MiB and 260,000 of the marks that
// can start a value or a comment. Values nest at most 100 deep. Aliases may add
// 16 MiB in all, counting each value as its text plus 32 bytes.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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
	maxValues        = 1_000_000
	maxMarks         = 260_000
	maxDepth         = 100
)

// Result is what was read. Input without objects is not an error.
type Result struct {
	// Objects are in the order of the input. Each has an apiVersion, a kind
	// and a name, and shares no memory with another.
	Objects []*unstructured.Unstructured
	// Places has "file:line" for each of Objects.
	Places []string
	// Skipped has "file:line: why" for each document that is not Kubernetes and
	// each key that lost, and "file: why" for each link to a folder and empty file.
	Skipped []string
	// Unrendered has the folders with a kustomization or a chart, of which Read took nothing.
	Unrendered []string
}

// Decode reads one stream, which messages call name.
func Decode(name string, r io.Reader) (Result, error) { return new(Reader).Decode(name, r) }

// Read reads files, folders, and stdin for "-". In a folder and below, it takes
// the .yaml, .yml and .json files in order of name, and passes over names that
// start with a dot.
func Read(paths []string, stdin io.Reader) (Result, error) {
	var c Reader
	for _, p := range paths {
		if err := c.readPath(p, stdin); err != nil {
			return Result{}, err
		}
	}
	return c.result, nil
}

// Reader reads streams that count together against the limits.
type Reader struct {
	// Repeats leaves it to the caller to find an object that is there twice.
	Repeats bool
	// LastKeyWins accepts a duplicate key, for files that the user cannot correct.
	LastKeyWins bool

	result     Result
	seen       map[identity]place
	documents  int
	values     int
	totalBytes int
	aliasBytes int
}

// Decode returns what one more stream holds.
func (c *Reader) Decode(name string, r io.Reader) (Result, error) {
	c.result = Result{}
	if err := c.decode(name, r); err != nil {
		return Result{}, err
	}
	return c.result, nil
}

func (c *Reader) readPath(name string, stdin io.Reader) error {
	if name == "-" {
		return c.decode("stdin", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return FileError(name, err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return FileError(name, err)
	}
	if info.IsDir() {
		return c.walk(name)
	}
	if base := filepath.Base(name); IsChart(base) || IsKustomization(base) {
		c.result.Unrendered = append(c.result.Unrendered, filepath.Dir(name))
		return nil
	}
	before := len(c.result.Objects) + len(c.result.Skipped)
	err = c.decode(name, file)
	if len(c.result.Objects)+len(c.result.Skipped) == before {
		c.result.Skipped = append(c.result.Skipped, HoldsNothing(name))
	}
	return err
}

func (c *Reader) walk(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return FileError(dir, err)
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return IsChart(e.Name()) || IsKustomization(e.Name()) }) {
		c.result.Unrendered = append(c.result.Unrendered, filepath.Clean(dir))
		return nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := filepath.Join(dir, entry.Name())
		info, err := os.Stat(name)
		switch {
		case entry.IsDir():
			err = c.walk(name)
		case err == nil && info.IsDir():
			c.result.Skipped = append(c.result.Skipped, name+": a link to a folder is not followed")
		case !IsManifest(name):
			continue
		case err != nil:
			err = FileError(name, err)
		case !info.Mode().IsRegular():
			err = fmt.Errorf("%s: not a regular file; move it out of the folder", name)
		default:
			err = c.readPath(name, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// HoldsNothing is the entry of Skipped for a file that gave no other, and no object.
func HoldsNothing(name string) string { return name + ": the file holds nothing" }

// FileError names the file as the user knows it, and only once.
func FileError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
