package manifest

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// place is a line of a file, counted from 1.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// document is a part of a file that is parsed on its own.
type document struct {
	start place
	text  string
}

// at turns a line of the document into a line of its file.
func (d document) at(line int) place { return place{d.start.file, d.start.line + line - 1} }

func (d document) atOffset(offset int) place {
	return d.at(1 + strings.Count(d.text[:offset], "\n"))
}

func (c *Reader) decode(name string, r io.Reader) error { return c.eachValue(name, r, c.addValue) }

// eachValue visits what each document holds, unless that is nothing.
func (c *Reader) eachValue(name string, r io.Reader, visit func(Value) error) error {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return FileError(name, err)
	}
	if len(data) > maxFileBytes {
		return fmt.Errorf("%s: larger than %d MiB; split it into several files", name, maxFileBytes/mib)
	}
	if c.totalBytes += len(data); c.totalBytes > maxTotalBytes {
		return fmt.Errorf("%s: the files together are larger than %d MiB; deliver them in parts", name, maxTotalBytes/mib)
	}
	file, err := toText(name, data)
	if err != nil {
		return err
	}
	return eachDocument(file, func(d document) error {
		nodes, err := parse(d)
		if err != nil {
			return err
		}
		if c.documents += max(len(nodes), 1); c.documents > maxDocuments {
			return d.start.errorf("more than %d documents; deliver them in parts", maxDocuments)
		}
		for _, node := range nodes {
			value, err := converter{doc: d, reader: c}.value(node, 0)
			if err == nil && value != nil {
				err = visit(Value{Data: value, doc: d, node: node, line: node.Line})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Text returns a file as UTF-8, with no byte-order mark and with "\n" for each line ending.
func Text(name string, data []byte) (string, error) {
	file, err := toText(name, data)
	return file.text, err
}

// Blank reports whether a file has nothing but comments and the marks between documents.
func Blank(data []byte) bool {
	text, err := Text("", data)
	for line := range strings.Lines(text) {
		if line, _, _ = strings.Cut(line, "#"); strings.Trim(line, "-. \t\n") != "" {
			return false
		}
	}
	return err == nil
}

func toText(name string, data []byte) (document, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return document{}, FileError(name, err)
	}
	// A mark at the start of a later line comes from concatenating files.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	file := document{place{name, 1}, strings.ReplaceAll(text, "\n\uFEFF", "\n")}
	for i, r := range file.text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(file.text[i:], "\uFFFD") {
			return document{}, file.atOffset(i).errorf("byte 0x%02X is not UTF-8 text; save the file as UTF-8", file.text[i])
		}
	}
	return file, nil
}

// eachDocument cuts file before each "---" line. As in kubectl, an anchor thus
// ends with its document.
func eachDocument(file document, visit func(document) error) error {
	start, end, startLine, line := 0, 0, 1, 1
	for text := range strings.Lines(file.text) {
		rest, dashes := strings.CutPrefix(text, "---")
		if dashes && (rest == "" || strings.ContainsAny(rest[:1], " \t\n")) {
			if err := visit(document{file.at(startLine), file.text[start:end]}); err != nil {
				return err
			}
			start, startLine = end, line
		}
		end += len(text)
		line++
	}
	return visit(document{file.at(startLine), file.text[start:]})
}
