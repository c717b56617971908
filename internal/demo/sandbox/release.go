package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// release is a site laid out like the Kubernetes project's own downloads.
type release struct{ url string }

var (
	officialRelease = release{url: "https://dl.k8s.io/release"}

	errNotFound = errors.New("404 Not Found")
)

func (r release) install(ctx context.Context, version, prefix string) error {
	dir := filepath.Join(prefix, "bin")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range slices.Concat(requiredBinaries, optionalBinaries) {
		group.Go(func() error {
			url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", r.url, version, runtime.GOOS, runtime.GOARCH, name)
			err := download(ctx, url, filepath.Join(dir, name))
			if errors.Is(err, errNotFound) && slices.Contains(optionalBinaries, name) {
				return os.RemoveAll(filepath.Join(dir, name))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w; try again, put micromamba on PATH, or set $%s to a folder with %s",
			err, binariesVariable, strings.Join(requiredBinaries, ", "))
	}
	return nil
}

// download saves url as an executable, and checks it against the SHA-256 published beside it.
func download(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := fetch(ctx, http.DefaultClient, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_EXCL, 0o750)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(fetch(ctx, http.DefaultClient, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got, want := hex.EncodeToString(hash.Sum(nil)), strings.TrimSpace(published.String()); got != want {
		return fmt.Errorf("%s has checksum %s, but %.64q is published", url, got, want)
	}
	return nil
}

// fetch copies the body of a 200 response to w.
func fetch(ctx context.Context, client *http.Client, url string, w io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
		_, err = io.Copy(w, response.Body)
	case http.StatusNotFound:
		err = errNotFound
	default:
		err = errors.New(response.Status)
	}
	if err != nil {
		return fmt.Errorf("get %s: %w", url, err)
	}
	return nil
}
