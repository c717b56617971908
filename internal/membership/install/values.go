package install

import (
	"encoding/json"
	"fmt"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
)

// Overrides are further values of a chart, as Helm takes them.
type Overrides struct {
	// Files are YAML files; a later one wins.
	Files []string
	// Set are key=value lists, which win over Files.
	Set []string

	// base are documents over which Files win.
	base []json.RawMessage
}

// Over returns the overrides laid over documents of values, of which a later one wins.
func (o Overrides) Over(documents ...json.RawMessage) Overrides {
	o.base = documents
	return o
}

// under returns the overrides, with the values that have flags of their own on top.
func (o Overrides) under(flags any) (map[string]any, error) {
	values := map[string]any{}
	for _, document := range o.base {
		read, err := common.ReadValues(document)
		if err != nil {
			return nil, fmt.Errorf("the chart's values: %w", err)
		}
		values = loader.MergeMaps(values, read)
	}
	for _, path := range o.Files {
		read, err := common.ReadValuesFile(path)
		if err != nil {
			return nil, fmt.Errorf("--values %s: %w", path, err)
		}
		values = loader.MergeMaps(values, read)
	}
	for _, list := range o.Set {
		if err := strvals.ParseInto(list, values); err != nil {
			return nil, fmt.Errorf("--set: %w; write it as KEY=VALUE", err)
		}
	}
	encoded, err := json.Marshal(flags)
	if err != nil {
		return nil, err
	}
	given, err := common.ReadValues(encoded)
	return loader.MergeMaps(values, given), err
}
