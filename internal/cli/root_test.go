package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMistypedCommandsNameTheFix(t *testing.T) {
	for typed, want := range map[string]string{
		"get wroks --cluster east": `has no subcommand "wroks": use clusters, works,`,
		"label east env=prod":      `has no subcommand "east": use cluster`,
		"accept east":              `unexpected argument "east": use spokectl accept --clusters NAME`,
		"group":                    "needs a subcommand: use create, delete",
		"dashboard --prot 1":       "unknown flag: --prot: see `spokectl dashboard --help`",
	} {
		cmd := New()
		cmd.SetArgs(strings.Fields(typed))
		assert.ErrorContains(t, cmd.Execute(), want, typed)
	}
}
