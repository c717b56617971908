package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/json"
)

// converter turns the nodes of one document into the values of decoded JSON.
type converter struct {
	doc    document
	reader *Reader
	alias  *yaml.Node // the outermost alias being expanded, if any
}

func (c converter) value(n *yaml.Node, depth int) (any, error) {
	if depth > maxDepth {
		return nil, c.doc.at(n.Line).errorf("nested more than %d deep, or an alias inside its own anchor", maxDepth)
	}
	if c.alias != nil {
		if c.reader.aliasBytes += len(n.Value) + valueOverhead; c.reader.aliasBytes > maxAliasBytes {
			return nil, c.doc.at(c.alias.Line).errorf("aliases expand to more than %d MiB; use fewer", maxAliasBytes/mib)
		}
	}
	if c.reader.values++; c.reader.values > maxValues {
		return nil, c.doc.at(n.Line).errorf("the files together have more than %d keys and values; deliver them in parts", maxValues)
	}
	switch n.Kind {
	case yaml.AliasNode:
		if c.alias == nil {
			c.alias = n
		}
		return c.value(n.Alias, depth)
	case yaml.MappingNode:
		return c.mapping(n, depth)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			var err error
			if items[i], err = c.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	value, ok := scalar(n)
	if !ok {
		return nil, c.doc.at(n.Line).errorf("this %s value has no equivalent in JSON; quote it if it is text", n.ShortTag())
	}
	return value, nil
}

// mapping lets a mapping's own keys override merged ones, wherever << stands.
func (c converter) mapping(n *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(n.Content)/2)
	lines := map[string]int{}
	var merged map[string]any
	for pair := range slices.Chunk(n.Content, 2) {
		at := c.doc.at(pair[0].Line)
		key, err := c.key(pair[0], depth)
		if err != nil {
			return nil, err
		}
		if first, twice := lines[key]; twice && c.reader.LastKeyWins {
			c.reader.result.Skipped = append(c.reader.result.Skipped, fmt.Sprintf("%s: duplicate key %q; the last one counts", at, key))
		} else if twice {
			return nil, at.errorf("duplicate key %q, first on line %d; remove one, or put --- between two objects", key, first)
		}
		lines[key] = at.line
		value, err := c.value(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		if pair[0].Tag != "!!merge" {
			fields[key] = value
		} else if merged = mergeSources(value); merged == nil {
			return nil, at.errorf("<< takes a mapping or a list of mappings")
		}
	}
	for key, value := range merged {
		if _, own := fields[key]; !own {
			fields[key] = value
		}
	}
	return fields, nil
}

// mergeSources returns the fields that `<<: value` brings, or nil if it is
// malformed. Earlier sources win.
func mergeSources(value any) map[string]any {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	merged := map[string]any{}
	for _, source := range slices.Backward(sources) {
		fields, ok := source.(map[string]any)
		if !ok {
			return nil
		}
		maps.Copy(merged, fields)
	}
	return merged
}

func (c converter) key(n *yaml.Node, depth int) (string, error) {
	if n.Style == 0 && strings.HasPrefix(n.Value, noBreakSpace) {
		return "", c.doc.at(n.Line).errorf("indented with no-break spaces (U+00A0); replace them with spaces")
	}
	value, err := c.value(n, depth+1)
	if err != nil {
		return "", err
	}
	switch value := value.(type) {
	case string, int64, bool:
		return fmt.Sprint(value), nil
	case float64:
		return strconv.FormatFloat(value, 'g', -1, 32), nil
	}
	return "", c.doc.at(n.Line).errorf("a key must be text; quote it, or if this is a {{ template }}, render it first")
}

// scalar reads n as kubectl does: by YAML 1.1, less timestamps, and then
// through JSON. It reports false for what JSON cannot hold.
func scalar(n *yaml.Node) (any, bool) {
	tag := n.ShortTag()
	if tag == "!!bool" || tag == "!!str" && n.Style == 0 {
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, true
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, true
		}
	}
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float", "!!binary"}, tag) {
		return n.Value, true
	}
	// This parser allows a sign after 0o, and kubectl's does not.
	if digits := strings.ReplaceAll(n.Value, "_", ""); strings.HasPrefix(digits, "0o-") || strings.HasPrefix(digits, "0o+") {
		return n.Value, true
	}
	var value any
	if n.Decode(&value) != nil {
		return nil, false
	}
	if text, ok := value.(string); ok {
		return text, utf8.ValidString(text)
	}
	data, err := json.Marshal(value)
	if err != nil || json.Unmarshal(data, &value) != nil {
		return nil, false
	}
	return value, true
}
