package manifest

import (
	"path"
	"strings"
)

// IsManifest reports whether a file of this name may hold objects.
func IsManifest(name string) bool {
	ext := path.Ext(Canonical(name))
	return ext == ".yaml" || ext == ".yml" || ext == ".json"
}

// IsChart reports whether a file of this base name makes its folder a Helm chart.
func IsChart(base string) bool { return Canonical(base) == "Chart.yaml" }

// IsKustomization reports whether a file of this base name makes its folder a kustomization.
func IsKustomization(base string) bool {
	base = Canonical(base)
	return base == "kustomization.yaml" || base == "kustomization.yml" || base == "Kustomization"
}

// Canonical returns name with its extension in lower case.
func Canonical(name string) string {
	ext := path.Ext(name)
	return strings.TrimSuffix(name, ext) + strings.ToLower(ext)
}
