// Package download gets packaged charts: from a chart repository, by URL, or from an OCI registry.
package download

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/render/memo"
)

const (
	maxChartMiB = 20
	maxIndexMiB = 64
)

var (
	versionedFile = regexp.MustCompile(`-v?\d+\.\d+\.\d+[^/]*\.(tgz|tar\.gz)$`)
	gzipMagic     = []byte{0x1f, 0x8b}
)

// Ref names a chart as a fleet.yaml or a dependency does. Version may be a range.
type Ref struct{ Repo, Chart, Version string }

// Remote reports whether the chart is outside the repository.
func (r Ref) Remote() bool {
	return r.Repo != "" || strings.Contains(r.Chart, "://") || strings.Contains(r.Chart, "::") ||
		strings.HasPrefix(r.Chart, "git@")
}

// Client downloads each thing once.
type Client struct {
	Access bundle.ChartAccess
	// Cache keeps the charts that cannot change.
	Cache *memo.Disk

	charts  memo.Map[Ref, []byte]
	indexes memo.Map[string, []byte]
}

// Chart returns a chart's archive.
func (c *Client) Chart(ctx context.Context, ref Ref) ([]byte, error) {
	if strings.Contains(ref.Chart, "://") {
		ref.Repo = ""
	}
	return c.charts.Get(ref, func() ([]byte, error) {
		origin, err := url.Parse(cmp.Or(ref.Repo, ref.Chart))
		if err != nil || origin.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, origin.Scheme) {
			return nil, errors.New(
				"a chart must be a path in the repository, or come from an https://, http:// or oci:// address")
		}
		s, err := c.session(origin)
		if err != nil {
			return nil, err
		}
		defer s.transport.CloseIdleConnections()
		fetch, pinned := s.fromIndex, exact(ref.Version)
		switch {
		case origin.Scheme == "oci":
			fetch, pinned = s.fromRegistry, pinned || strings.Contains(origin.Path+ref.Chart, "@sha256:")
		case ref.Repo == "":
			fetch = func(ctx context.Context, _ Ref) ([]byte, error) { return s.archive(ctx, origin) }
			pinned = versionedFile.MatchString(origin.Path)
		}
		var data []byte
		if pinned {
			data, err = c.cached(func() ([]byte, error) { return fetch(ctx, ref) }, ref.Repo, ref.Chart, ref.Version)
		} else {
			data, err = fetch(ctx, ref)
		}
		if err != nil {
			if failed, ok := errors.AsType[*url.Error](err); ok {
				err = failed.Err // without the URL, which may be a signed one
			}
			return nil, fmt.Errorf("get the chart from %s: %w", public(origin), err)
		}
		return data, nil
	})
}

// public leaves out the parts of an address in which people put a token.
func public(address *url.URL) *url.URL {
	return &url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}
}

// cached has the credentials in its key, so that one repository never gets another's private chart.
func (c *Client) cached(fetch func() ([]byte, error), name ...string) ([]byte, error) {
	key := memo.Digest(
		append(name, "chart", c.Access.Username, c.Access.Password, c.Access.URLRegex, string(c.Access.CA))...)
	if data, ok := c.Cache.Get(key); ok {
		return data, nil
	}
	data, err := fetch()
	if err == nil {
		c.Cache.Put(key, data)
	}
	return data, err
}

func (s *session) archive(ctx context.Context, address *url.URL) ([]byte, error) {
	data, err := s.get(ctx, address, maxChartMiB)
	if err == nil && !bytes.HasPrefix(data, gzipMagic) {
		return nil, errors.New("the answer is not a packaged chart (.tgz)")
	}
	return data, err
}

func (s *session) get(ctx context.Context, address *url.URL, limitMiB int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := s.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %d %s%s", address.Path, response.StatusCode, http.StatusText(response.StatusCode),
			s.hint(response.StatusCode))
	}
	return readAll(response.Body, response.ContentLength, limitMiB)
}

func readAll(r io.Reader, announced, limitMiB int64) (data []byte, err error) {
	limit := limitMiB << 20
	if announced <= limit {
		data, err = io.ReadAll(io.LimitReader(r, limit+1))
	}
	if max(announced, int64(len(data))) > limit {
		return nil, fmt.Errorf("the download is larger than %d MiB", limitMiB)
	}
	return data, err
}

func exact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

// pick returns the index of the version that Helm would choose: the very one, else the highest in the range.
func pick(versions []string, wanted string) (int, error) {
	if i := slices.Index(versions, wanted); i >= 0 && wanted != "" {
		return i, nil
	}
	wanted = cmp.Or(wanted, "*")
	constraint, err := semver.NewConstraint(wanted)
	if err != nil {
		return 0, fmt.Errorf("version %q: %w", wanted, err)
	}
	var best *semver.Version
	chosen := 0
	for i, text := range versions {
		if version, err := semver.NewVersion(text); err == nil && constraint.Check(version) &&
			(best == nil || version.GreaterThan(best)) {
			best, chosen = version, i
		}
	}
	if best == nil {
		return 0, fmt.Errorf("none of its %d versions matches %q", len(versions), wanted)
	}
	return chosen, nil
}
