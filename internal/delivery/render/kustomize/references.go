package kustomize

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/spokelet/spokelet/internal/delivery/manifest"
)

var (
	// What Kustomize downloads, and what it clones once reading it as a file has failed.
	webAddress = regexp.MustCompile(`(?i)^(https?:|[a-z][a-z0-9+.-]*://)`)
	gitAddress = regexp.MustCompile(`(?i)^(git::|[a-z][a-z0-9-]*@|github\.com[/:])`)

	errRemote = errors.New("remote files and bases are not fetched: copy them into the repository")
)

// use is what a kustomization wants a file for.
type use int

const (
	asData use = iota
	asText
	asYAML
	asResource // or a folder
)

// reference is a path in a kustomization.
type reference struct {
	path string
	use  use
}

func references(use use, paths ...string) []reference {
	var found []reference
	for _, p := range paths {
		if p != "" {
			found = append(found, reference{p, use})
		}
	}
	return found
}

func pathsIn(k types.Kustomization) []reference {
	refs := slices.Concat(
		references(asResource, slices.Concat(k.Resources, k.Components)...),
		references(asYAML, slices.Concat(k.Crds, k.Configurations)...),
		references(asText, k.OpenAPI["path"]),
		mergePatches(k.PatchesStrategicMerge), //nolint:staticcheck // repositories still use it
	)
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // repositories still use it
		refs = append(refs, references(asYAML, patch.Path)...)
	}
	for _, replacement := range k.Replacements {
		refs = append(refs, references(asYAML, replacement.Path)...)
	}
	for _, generator := range k.ConfigMapGenerator {
		refs = append(refs, sources(generator.KvPairSources)...)
	}
	for _, generator := range k.SecretGenerator {
		refs = append(refs, sources(generator.KvPairSources)...)
	}
	return refs
}

// mergePatches leaves out those that are written in place.
func mergePatches(patches []types.PatchStrategicMerge) []reference {
	var refs []reference
	for _, patch := range patches {
		if !inline(string(patch)) {
			refs = append(refs, references(asYAML, string(patch))...)
		}
	}
	return refs
}

// inline reports whether entry is YAML rather than a path.
func inline(entry string) bool {
	return (strings.ContainsAny(entry, "\n{") || strings.Contains(entry, ": ")) && !webAddress.MatchString(entry) &&
		!gitAddress.MatchString(entry)
}

func sources(from types.KvPairSources) []reference {
	refs := references(asText, append(slices.Clip(from.EnvSources), from.EnvSource)...)
	for _, file := range from.FileSources {
		refs = append(refs, references(asData, file[strings.Index(file, "=")+1:])...)
	}
	return refs
}

// plugins follows an entry of generators, transformers or validators. The paths in
// a configuration start at user, the folder of the kustomization that runs it.
func (l loader) plugins(dir, entry, user string) error {
	name, text := "the entry", entry
	if !inline(entry) || dir != user {
		var err error
		if name, err = l.follow(dir, reference{entry, asResource}, user); name == "" || err != nil {
			return err
		}
		if text, err = l.tree.Text(name); err != nil {
			return err
		}
	} else if _, _, err := l.tree.Resolve(path.Join(dir, entry)); err == nil {
		return errors.New("the entry is both YAML and the name of a file: rename the file")
	}
	read, err := manifest.Decode(name, strings.NewReader(text))
	if err != nil {
		return err
	} else if len(read.Skipped) > 0 {
		return errors.New(read.Skipped[0])
	}
	for i, obj := range read.Objects {
		if obj.GetAPIVersion() != "builtin" || obj.GetKind() == "HelmChartInflationGenerator" ||
			!slices.Contains(krusty.GetBuiltinPluginNames(), obj.GetKind()) {
			return fmt.Errorf("%s: %s would run a program: only the built-in generators and transformers are allowed",
				read.Places[i], obj.GetKind())
		}
		var config struct {
			types.KvPairSources
			Path, TargetFilePath string
			Paths                []types.PatchStrategicMerge
			Replacements         []struct{ Path string }
		}
		data, err := json.Marshal(obj.Object)
		if err == nil {
			err = json.Unmarshal(data, &config)
		}
		refs := slices.Concat(references(asYAML, config.Path, config.TargetFilePath), mergePatches(config.Paths),
			sources(config.KvPairSources))
		for _, replacement := range config.Replacements {
			refs = append(refs, references(asYAML, replacement.Path)...)
		}
		for _, ref := range refs {
			if err == nil {
				_, err = l.follow(user, ref, "")
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", read.Places[i], err)
		}
	}
	return nil
}
