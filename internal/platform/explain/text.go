package explain

import (
	"regexp"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Advice for a wait that timed out because the hub's controllers, or the agent, did not act.
const (
	CheckHub   = "check that spokelet-hub runs"
	CheckAgent = "check that the agent runs and reaches the hub; its log and /readyz give the cause"
)

// Absent reports whether err says that one object does not exist, as opposed to its whole resource.
func Absent(err error) bool { return apierrors.IsNotFound(err) && !Unserved(err) }

// Printable makes untrusted text safe to show: it stays on one line, and has no terminal control characters.
func Printable(text string) string {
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

// ShellWords quotes and joins words so that a POSIX shell reads the same words back.
func ShellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
