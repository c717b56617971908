package chart

import (
	"context"
	"path"
	"slices"
	"strings"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/spokelet/spokelet/internal/delivery/manifest"
	"github.com/spokelet/spokelet/internal/delivery/render/download"
)

type dependency struct {
	download.Ref
	at manifest.Value
}

type fetched struct {
	*stored
	wanted dependency
}

// fetchDependencies finds what charts/ lacks, as `helm dependency build` would.
func (l Loader) fetchDependencies(ctx context.Context, s *stored, parents []string) error {
	wanted, err := dependenciesIn(s.name, s.content, "Chart.yaml", "requirements.yaml")
	if err != nil || len(wanted) == 0 {
		return err
	}
	locked, err := dependenciesIn(s.name, s.content, "Chart.lock", "requirements.lock")
	if err != nil {
		return err
	}
	vendored, err := new(unpacker).unpack(s, 0)
	if err != nil {
		return err
	}
	for _, d := range wanted {
		if slices.ContainsFunc(vendored.subcharts, d.fits) ||
			slices.ContainsFunc(s.fetched, func(f fetched) bool { return f.wanted.Ref == d.Ref }) {
			continue
		}
		if l.VendoredOnly || d.Repo == "" {
			return d.at.Errorf("dependency %s is not in charts/: run `helm dependency build`, and keep the result", d.Chart)
		}
		ref := d.Ref
		for _, lock := range locked {
			if lock.Chart == d.Chart && lock.Repo == d.Repo && chartutil.IsCompatibleRange(d.Version, lock.Version) {
				ref.Version = lock.Version
			}
		}
		if dir, isLocal := strings.CutPrefix(d.Repo, "file://"); isLocal {
			ref = download.Ref{Chart: dir}
		}
		found, err := l.find(ctx, s.name, ref, parents)
		if err != nil {
			return d.at.Errorf("dependency %s: %w", d.Chart, err)
		}
		s.fetched = append(s.fetched, fetched{found, d})
	}
	return nil
}

func (d dependency) fits(n *node) bool {
	return n.metadata.Name == d.Chart &&
		(d.Repo == "" || d.Version == "" || chartutil.IsCompatibleRange(d.Version, n.metadata.Version))
}

func dependenciesIn(dir string, content files, names ...string) ([]dependency, error) {
	var found []dependency
	for _, name := range names {
		documents, err := manifest.Values(path.Join(dir, name), content[name])
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			for _, item := range document.Field("dependencies").Items() {
				d := dependency{at: item}
				d.Chart, _ = item.Field("name").Text()
				d.Repo, _ = item.Field("repository").Text()
				d.Version, _ = item.Field("version").Text()
				found = append(found, d)
			}
		}
	}
	return found, nil
}
