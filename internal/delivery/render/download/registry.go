package download

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"strings"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const (
	maxManifestMiB = 1
	maxTags        = 100_000
)

func (s *session) fromRegistry(ctx context.Context, ref Ref) ([]byte, error) {
	name := path.Join(s.origin.Host, s.origin.Path)
	if ref.Repo != "" {
		name = path.Join(name, ref.Chart)
	}
	repository, err := remote.NewRepository(name)
	if err != nil {
		return nil, err
	}
	client := &auth.Client{Client: s.http, Cache: auth.NewCache()}
	if s.trusts(s.origin) {
		client.Credential = auth.StaticCredential(s.origin.Host,
			auth.Credential{Username: s.Access.Username, Password: s.Access.Password})
	}
	repository.Client = client
	data, err := s.pull(ctx, repository, ref.Version)
	// As for container images, only a registry on this machine may do without TLS.
	if host := s.origin.Hostname(); errors.Is(err, http.ErrSchemeMismatch) &&
		(host == "localhost" || net.ParseIP(host).IsLoopback()) {
		repository.PlainHTTP = true
		data, err = s.pull(ctx, repository, ref.Version)
	}
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		refusal.URL = public(refusal.URL)
		err = fmt.Errorf("%w%s", refusal, s.hint(refusal.StatusCode))
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = fmt.Errorf("%w%s", err, s.hint(http.StatusUnauthorized))
	}
	return data, err
}

func (s *session) pull(ctx context.Context, repository *remote.Repository, version string) ([]byte, error) {
	tag, err := tagFor(ctx, repository, version)
	if err != nil {
		return nil, err
	}
	described, body, err := repository.FetchReference(ctx, tag)
	if err != nil {
		return nil, err
	}
	data, err := readVerified(body, described.Size, maxManifestMiB, described.Digest.String())
	if err != nil {
		return nil, err
	}
	var manifest struct {
		Layers []struct{ MediaType, Digest string }
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, fmt.Errorf("the manifest of %s: %w", tag, err)
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType != "application/vnd.cncf.helm.chart.content.v1.tar+gzip" &&
			layer.MediaType != "application/tar+gzip" {
			continue
		}
		return s.cached(func() ([]byte, error) {
			described, body, err := repository.Blobs().FetchReference(ctx, layer.Digest)
			if err != nil {
				return nil, err
			}
			return readVerified(body, described.Size, maxChartMiB, layer.Digest)
		}, layer.Digest)
	}
	return nil, fmt.Errorf("%s is not a Helm chart", tag)
}

// tagFor knows that a tag has _ where a version has +.
func tagFor(ctx context.Context, repository *remote.Repository, version string) (string, error) {
	if given := repository.Reference.Reference; given != "" {
		return given, nil
	}
	if !exact(version) {
		var versions []string
		err := repository.Tags(ctx, "", func(tags []string) error {
			for _, tag := range tags {
				versions = append(versions, strings.ReplaceAll(tag, "_", "+"))
			}
			if len(versions) > maxTags {
				return fmt.Errorf("it has more than %d tags: give an exact version", maxTags)
			}
			return nil
		})
		if err != nil {
			return "", err
		}
		i, err := pick(versions, version)
		if err != nil {
			return "", err
		}
		version = versions[i]
	}
	return strings.ReplaceAll(version, "+", "_"), nil
}

func readVerified(body io.ReadCloser, size, limitMiB int64, digest string) ([]byte, error) {
	defer func() { _ = body.Close() }()
	data, err := readAll(body, size, limitMiB)
	if err == nil && digest != fmt.Sprintf("sha256:%x", sha256.Sum256(data)) {
		return nil, fmt.Errorf("the download does not have its digest, %s", digest)
	}
	return data, err
}
