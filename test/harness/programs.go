// Package harness drives Spokelet's real programs on sandbox control planes,
// for the end-to-end tests and the benchmark.
package harness

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Programs is a folder that holds spokelet, spokelet-hub and spokectl.
type Programs string

// Build returns $SPOKELET_BIN if that is set, and otherwise builds the programs into dir.
func Build(ctx context.Context, dir string) (Programs, error) {
	if given := os.Getenv("SPOKELET_BIN"); given != "" {
		abs, err := filepath.Abs(given)
		return Programs(abs), err
	}
	_, err := Run(ctx, "", "go", "build", "-o", dir+string(filepath.Separator), "github.com/spokelet/spokelet/cmd/...")
	return Programs(dir), err
}

// Path returns where one program is.
func (p Programs) Path(name string) string { return filepath.Join(string(p), name) }

// Stock returns the folder of stock OCM's built programs, or "" if there is none.
func Stock() Programs { return Programs(os.Getenv("SPOKELET_OCM_BIN")) }

// Result is what a command printed.
type Result struct{ Stdout, Stderr string }

// Run runs a command to its end. If it fails, the error includes its output.
func Run(ctx context.Context, stdin, program string, args ...string) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, &stdout, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String()}, err
}
