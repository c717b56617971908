package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// noBreakSpace comes with text copied from web pages. YAML takes it for a letter.
const noBreakSpace = "\u00A0"

var (
	versionDirective = regexp.MustCompile(`(?m)^%YAML .*`)
	yamlErrorPrefix  = regexp.MustCompile(`^yaml: (line \d+: )?`)
)

// parse returns the document's top-level values, with lines counted from its
// start. JSON has a parser of its own, because YAML's rejects some of it.
func parse(d document) ([]*yaml.Node, error) {
	if len(d.text) > maxDocumentBytes {
		return nil, d.start.errorf("the document is larger than %d MiB; split it with ---", maxDocumentBytes/mib)
	}
	if marks(d.text) > maxMarks {
		return nil, d.start.errorf("the document has more than %d keys, items, commas and comments; split it with ---", maxMarks)
	}
	body := document{d.start, strings.TrimPrefix(d.text, "---")}
	if err := checkJSON(body); err == nil {
		return parseJSON(body)
	} else if strings.EqualFold(path.Ext(d.start.file), ".json") {
		return nil, err
	}

	// The directive precedes the "---" of its document, so it is cut off from it.
	d.text = versionDirective.ReplaceAllString(d.text, "")
	nodes, err := parseYAML(d.text)
	if err != nil {
		lines := slices.Collect(strings.Lines(d.text))
		i := failingLine(lines, err)
		return nil, d.at(i+1).errorf("invalid YAML: %s%s", yamlErrorPrefix.ReplaceAllString(err.Error(), ""), hint(lines[:i+1]))
	}
	return nodes, nil
}

// marks counts what can start a value or a comment. The parser takes some hundred bytes for
// each value and cannot be stopped, so they must be bounded before it runs.
func marks(text string) int {
	count := 0
	for _, mark := range []string{",", ":", "?", "[", "{", "- ", "-\t", "-\n", "-\u0085", "-\u2028", "-\u2029"} {
		count += strings.Count(text, mark)
	}
	for line := range strings.Lines(text) {
		if strings.Contains(line, "#") {
			count++
		}
	}
	return count
}

func parseYAML(text string) ([]*yaml.Node, error) {
	var nodes []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, err
		}
		nodes = append(nodes, doc.Content...)
	}
}

// failingLine returns the index of the first line that brings about the same
// failure. The parser's own line is often absent, or that of the enclosing block.
func failingLine(lines []string, failure error) int {
	return sort.Search(len(lines)-1, func(i int) bool {
		_, err := parseYAML(strings.Join(lines[:i+1], ""))
		return err != nil && err.Error() == failure.Error()
	})
}

// hint names a likely cause, hard to see in an editor, of a failure on the last
// of lines.
func hint(lines []string) string {
	last := lines[len(lines)-1]
	switch {
	case strings.HasPrefix(strings.TrimLeft(last, " "), "\t"):
		return "; indent with spaces, not tabs"
	case strings.HasPrefix(last, "```"):
		return "; remove the Markdown code fence"
	case strings.Contains(strings.Join(lines[max(len(lines)-2, 0):], ""), noBreakSpace):
		return "; replace the no-break space (U+00A0) on this line or the one before with a space"
	case strings.Contains(last, "{{"):
		return "; if this is a template, render it first"
	}
	return ""
}

// checkJSON accepts a run of JSON values, as jq prints them.
func checkJSON(d document) error {
	decoder := json.NewDecoder(strings.NewReader(d.text))
	for {
		err := decoder.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			offset := len(strings.TrimRight(d.text, " \t\n"))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				offset = min(max(int(syntax.Offset)-1, 0), offset)
			}
			return d.atOffset(offset).errorf("invalid JSON: %w", err)
		}
	}
}

// parseJSON builds YAML nodes from valid JSON, so that all later steps are shared.
func parseJSON(d document) ([]*yaml.Node, error) {
	decoder := json.NewDecoder(strings.NewReader(d.text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	line, counted := 1, 0
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return open[0].Content, nil
		} else if err != nil {
			return nil, d.at(line).errorf("invalid JSON: %w", err)
		}
		offset := int(decoder.InputOffset())
		line, counted = line+strings.Count(d.text[counted:offset], "\n"), offset

		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node := jsonNode(token)
		node.Line = line
		parent := open[len(open)-1]
		if parent.Content = append(parent.Content, node); len(open[0].Content) > maxDocuments {
			return open[0].Content, nil // enough for the caller to refuse
		}
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func jsonNode(token json.Token) *yaml.Node {
	switch token {
	case json.Delim('{'):
		return &yaml.Node{Kind: yaml.MappingNode}
	case json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	switch token.(type) {
	case string:
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	case json.Number:
		if strings.ContainsAny(node.Value, ".eE") {
			node.Tag = "!!float"
		}
	}
	return node
}
