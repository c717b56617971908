package cli

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// printer writes whole lines, from any goroutine. Results go to standard
// output, and progress and notes to standard error.
type printer struct {
	mu       sync.Mutex
	out, err io.Writer
}

func newPrinter(cmd *cobra.Command) *printer {
	return &printer{out: cmd.OutOrStdout(), err: cmd.ErrOrStderr()}
}

func (p *printer) sayf(format string, args ...any)  { p.line(p.out, fmt.Sprintf(format, args...)) }
func (p *printer) notef(format string, args ...any) { p.line(p.err, fmt.Sprintf(format, args...)) }

func (p *printer) line(w io.Writer, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(w, text)
}

func (p *printer) table(header []string, rows [][]string) error {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	err := w.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.sayf("%s", strings.TrimRight(line, " \n"))
	}
	return err
}

func printYAML[T any](w io.Writer, objects ...T) error {
	for i, obj := range objects {
		data, err := yaml.Marshal(obj)
		if err != nil {
			return err
		}
		if i > 0 {
			fmt.Fprintln(w, "---")
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

func checkOutput(format string, allowed ...string) error {
	if format == "" || slices.Contains(allowed, format) {
		return nil
	}
	return fmt.Errorf("-o %q is not a format of this command: use %s", format, strings.Join(allowed, ", "))
}

// printable keeps text that others wrote on one line, and out of the terminal's control.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+:,./=-]*$`)

// shellWords joins words so that a POSIX shell reads the same words back.
func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// csrName is a CSR's name, fit to be pasted. Whoever holds a token picks it freely.
func csrName(name string) string { return printable(shellWords(name)) }
