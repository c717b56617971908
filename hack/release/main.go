// Command release builds Spokelet's container image and archives. It needs Go
// alone: no Docker daemon, and no base image.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

const module = "github.com/spokelet/spokelet"

// A version must be valid in a file name, in a linker flag and as an image's tag.
var versionPattern = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// builder compiles the programs of one version.
type builder struct {
	version, out string
}

func main() {
	var b builder
	root := &cobra.Command{
		Use: "release", SilenceUsage: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if !versionPattern.MatchString(b.version) {
				return fmt.Errorf("the version %q cannot be an image's tag: use letters, digits, dots and dashes", b.version)
			}
			return os.MkdirAll(b.out, 0o755)
		},
	}
	root.PersistentFlags().StringVar(&b.version, "version", "devel", "what the programs report as their version")
	root.PersistentFlags().StringVar(&b.out, "out", "dist", "folder to write to")
	root.AddCommand(b.imageCommand(), b.distCommand())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

type platform struct{ os, arch string }

func parsePlatforms(texts []string) (platforms []platform, err error) {
	for _, text := range texts {
		system, arch, _ := strings.Cut(text, "/")
		if system == "" || arch == "" {
			return nil, fmt.Errorf("%q is not a platform: write it like linux/arm64", text)
		}
		platforms = append(platforms, platform{system, arch})
	}
	return platforms, nil
}

// compile builds static programs, and returns them as files in the folder that under names.
func (b *builder) compile(ctx context.Context, p platform, under string, programs ...string) ([]file, error) {
	dir, err := os.MkdirTemp("", "spokelet-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	ldflags := "-s -w -X " + module + "/internal/platform/version.release=" + b.version
	args := []string{"build", "-ldflags", ldflags, "-o", dir + string(filepath.Separator)}
	for _, program := range programs {
		args = append(args, module+"/cmd/"+program)
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compile for %s/%s: %w", p.os, p.arch, err)
	}
	return readTree(os.DirFS(dir), under, 0o755)
}
