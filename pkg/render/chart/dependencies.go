package chart

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/spokelet/spokelet/internal/manifest"
	"github.com/spokelet/spokelet/pkg/render/download"
)

type dependency struct {
	download.Ref
	at manifest.Value
}

// addDependencies puts what charts/ lacks into content, as `helm dependency build` would.
func (l Loader) addDependencies(ctx context.Context, dir string, content files, parents []string) error {
	wanted, err := dependenciesIn(dir, content, "Chart.yaml", "requirements.yaml")
	if err != nil || len(wanted) == 0 {
		return err
	}
	locked, err := dependenciesIn(dir, content, "Chart.lock", "requirements.lock")
	if err != nil {
		return err
	}
	own, err := new(unpacker).node(dir, content, false, 0)
	if err != nil {
		return err
	}
	added := map[download.Ref]bool{}
	for i, d := range wanted {
		for _, lock := range locked {
			if lock.Chart == d.Chart && lock.Repo == d.Repo && chartutil.IsCompatibleRange(d.Version, lock.Version) {
				d.Version = lock.Version
			}
		}
		if added[d.Ref] || own.has(d.Chart, wanted[i].Version, d.Repo == "") {
			continue
		}
		added[d.Ref] = true
		if err := l.addDependency(ctx, dir, content, fmt.Sprintf("charts/%s-fetched-%d", path.Base(d.Chart), i), d.Ref, parents); err != nil {
			return d.at.Errorf("dependency %s: %w", d.Chart, err)
		}
	}
	return nil
}

func (l Loader) addDependency(ctx context.Context, dir string, content files, as string, ref download.Ref, parents []string) (err error) {
	relative, isLocal := strings.CutPrefix(ref.Repo, "file://")
	switch {
	case l.VendoredOnly || ref.Repo == "":
		return errors.New("it is not in charts/: run `helm dependency build`, and keep the result")
	case !isLocal:
		content[as+".tgz"], err = l.Downloads.Chart(ctx, ref)
		return err
	}
	if dir, err = l.Tree.Join(dir, relative); err != nil {
		return err
	}
	more, err := l.folder(ctx, dir, parents)
	for name, data := range more {
		content[as+"/"+name] = data
	}
	if len(content) > maxFiles {
		return fmt.Errorf("the chart has more than %d files", maxFiles)
	}
	return err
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

// has reports whether a subchart of this name is there, in a version within the range.
func (n *node) has(name, versions string, anyVersion bool) bool {
	for _, sub := range n.subcharts {
		if sub.metadata.Name == name && (anyVersion || versions == "" || chartutil.IsCompatibleRange(versions, sub.metadata.Version)) {
			return true
		}
	}
	return false
}
