package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	mergeTag   = "!!merge"
	partLength = 2 * 32 // the keys and values in each part of a large mapping
)

// convert returns the value of a document's top-level node.
func (r *Reader) convert(d document, n *yaml.Node) (any, error) {
	if err := r.checkExpansion(d, n, nil, 0); err != nil {
		return nil, err
	}
	normal, err := normalizer{d, r, map[*yaml.Node]*yaml.Node{}}.node(n)
	if err != nil {
		return nil, err
	}
	value, err := toJSON(normal)
	if err != nil {
		return nil, d.errorf(n.Line, "the document has no equivalent in JSON") // err may quote a value.
	}
	return value, nil
}

// toJSON returns a node as decoded JSON. The YAML library expands the aliases and the merge keys (<<).
//
// kubectl's own converter, sigs.k8s.io/yaml, would have to parse the text a second time. Its errors also have no
// line and quote values, which may be a Secret's, and it lets << override the keys that are written above it.
func toJSON(n *yaml.Node) (value any, err error) {
	if err := n.Decode(&value); err != nil {
		return nil, err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(data, &value)
	return value, err
}

// normalizer copies the nodes of one document into a form that toJSON reads as kubectl reads the original. It
// refuses, with the line, whatever toJSON would fail on. The original nodes stay as the user spelled them.
type normalizer struct {
	document
	reader  *Reader
	anchors map[*yaml.Node]*yaml.Node // the copy of each node that has an anchor
}

func (z normalizer) node(n *yaml.Node) (normal *yaml.Node, err error) {
	switch n.Kind {
	case yaml.AliasNode:
		return z.anchors[n.Alias], nil
	case yaml.ScalarNode:
		normal, err = z.scalar(n)
	default:
		normal = &yaml.Node{Kind: n.Kind, Content: make([]*yaml.Node, len(n.Content))}
		for i, child := range n.Content {
			if normal.Content[i], err = z.node(child); err != nil {
				return nil, err
			}
		}
		if n.Kind == yaml.MappingNode {
			normal.Content, err = z.fields(n, normal.Content)
		}
	}
	if n.Anchor != "" {
		z.anchors[n] = normal
	}
	return normal, err
}

// scalar follows kubectl, which reads YAML 1.1 without timestamps, where the library follows YAML 1.2.
func (z normalizer) scalar(n *yaml.Node) (*yaml.Node, error) {
	tag := n.ShortTag()
	if tag == "!!bool" || tag == "!!str" && n.Style == 0 {
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return &yaml.Node{Kind: yaml.ScalarNode, Value: "true"}, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return &yaml.Node{Kind: yaml.ScalarNode, Value: "false"}, nil
		}
	}
	if tag == "!!str" || tag == mergeTag && n.Value == "<<" {
		return n, nil
	}
	// The library takes 0o-1 for a number, and kubectl does not.
	signedOctal := tag == "!!int" && n.Style == 0 && strings.ContainsAny(n.Value[1:], "+-") &&
		strings.Contains(n.Value, "o")
	if signedOctal || !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float", "!!binary"}, tag) {
		return stringNode(n.Value), nil
	}
	if n.Style == 0 && tag != "!!float" {
		return n, nil // Only a written tag, or a float such as .inf, can fail.
	}
	if _, err := toJSON(n); err != nil {
		return nil, z.errorf(n.Line, "this %s value has no equivalent in JSON; quote it if it is text", tag)
	}
	return n, nil
}

// fields takes the normalized keys and values of a mapping, and returns them with each key as a unique string.
func (z normalizer) fields(mapping *yaml.Node, content []*yaml.Node) ([]*yaml.Node, error) {
	indexes := map[string]int{}
	for i := 0; i < len(content); i += 2 {
		line, key, value := mapping.Content[i].Line, stringKey(content[i]), content[i+1]
		if key == nil {
			return nil, z.errorf(line, "a key must be text; quote it, or if this is a {{ template }}, render it first")
		}
		switch first, duplicate := indexes[key.Value]; {
		case key.Style == 0 && strings.HasPrefix(key.Value, noBreakSpace):
			return nil, z.errorf(line, "indented with no-break spaces (U+00A0); replace them with spaces")
		case key.Tag == mergeTag && slices.ContainsFunc(mergeSources(value), isNotMapping):
			return nil, z.errorf(line, "<< takes a mapping or a list of mappings")
		case duplicate && z.reader.LastKeyWins:
			z.reader.skipf("%s: duplicate key %q; the last one counts", z.place(line), key.Value)
		case duplicate:
			return nil, z.errorf(line, "duplicate key %q, first on line %d; remove one, or put --- between two objects",
				key.Value, z.linesBefore+mapping.Content[first].Line)
		}
		content[i], indexes[key.Value] = key, i
	}
	var own, merge []*yaml.Node
	fields := make([]*yaml.Node, 0, len(content))
	for key, i := range indexes {
		switch {
		case content[i].Tag == mergeTag:
			merge = content[i : i+2]
		case key == "<<":
			// The library would drop a quoted "<<" from a part, and unless it is an alias take it for a second merge key.
			own = []*yaml.Node{{Kind: yaml.AliasNode, Alias: content[i]}, content[i+1]}
		default:
			fields = append(fields, content[i:i+2]...)
		}
	}
	return append(inParts(append(fields, merge...)), own...), nil
}

// inParts writes a large mapping as a merge of small ones, in which earlier parts win. The library compares each key
// of a mapping with every other, which would take minutes for the largest mapping that the limits allow.
func inParts(fields []*yaml.Node) []*yaml.Node {
	if len(fields) <= partLength {
		return fields
	}
	parts := &yaml.Node{Kind: yaml.SequenceNode}
	for part := range slices.Chunk(fields, partLength) {
		parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Content: part})
	}
	return []*yaml.Node{{Kind: yaml.ScalarNode, Tag: mergeTag, Value: "<<"}, parts}
}

// stringKey returns a normalized key as the string that kubectl makes of it, or nil if there is none.
func stringKey(key *yaml.Node) *yaml.Node {
	if key.Tag == "!!str" || key.Tag == mergeTag {
		return key
	}
	var value any
	if key.Kind != yaml.ScalarNode || key.Decode(&value) != nil || value == nil {
		return nil
	}
	if number, isFloat := value.(float64); isFloat {
		value = strconv.FormatFloat(number, 'g', -1, 32)
	}
	return stringNode(fmt.Sprint(value))
}

// mergeSources returns the nodes that `<<: value` names.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

func isNotMapping(n *yaml.Node) bool { return n.Kind != yaml.MappingNode }

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
}
