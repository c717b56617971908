package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path"
	"time"
)

// epoch is the modification time of every file, so that archives are reproducible. Zip cannot store an earlier time.
var epoch = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	path string
	mode fs.FileMode
	data []byte
}

// readTree returns all files of tree, with their names placed in the folder that under names.
func readTree(tree fs.FS, under string, mode fs.FileMode) (files []file, err error) {
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		files = append(files, file{path.Join(under, name), mode, data})
		return err
	})
	return files, err
}

// writeTar writes an entry for each folder too, because the folder's mode would otherwise depend on who unpacks it.
func writeTar(w io.Writer, files []file) error {
	archive := tar.NewWriter(w)
	written := map[string]bool{".": true}
	var folder func(string) error
	folder = func(name string) error {
		if written[name] {
			return nil
		}
		written[name] = true
		header := &tar.Header{Name: name + "/", Mode: 0o755, ModTime: epoch}
		return errors.Join(folder(path.Dir(name)), archive.WriteHeader(header))
	}
	for _, f := range files {
		header := &tar.Header{Name: f.path, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: epoch}
		if err := errors.Join(folder(path.Dir(f.path)), archive.WriteHeader(header)); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

func tarGzip(files []file) ([]byte, error) {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	err := errors.Join(writeTar(compressor, files), compressor.Close())
	return out.Bytes(), err
}

func zipped(files []file) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.path, Method: zip.Deflate, Modified: epoch}
		header.SetMode(f.mode)
		w, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
