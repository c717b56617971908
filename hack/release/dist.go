package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spokelet/spokelet/manifests"
)

func (b *builder) distCommand() *cobra.Command {
	var wanted []string
	cmd := &cobra.Command{
		Use: "dist", Short: "Write an archive for each platform, and their checksums", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			platforms, err := parsePlatforms(wanted)
			if err != nil {
				return err
			}
			var sums []byte
			for _, p := range platforms {
				name, data, err := b.archive(cmd.Context(), p)
				if err != nil {
					return err
				}
				if err := os.WriteFile(filepath.Join(b.out, name), data, 0o644); err != nil {
					return err
				}
				sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
				fmt.Println(filepath.Join(b.out, name))
			}
			return os.WriteFile(filepath.Join(b.out, "SHA256SUMS"), sums, 0o644)
		},
	}
	cmd.Flags().StringSliceVar(&wanted, "platforms",
		[]string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}, "platforms to build for")
	return cmd
}

// archive packs the programs, the charts and the licence. It includes the daemons only for platforms on which
// `spokectl demo` can run them.
func (b *builder) archive(ctx context.Context, p platform) (name string, data []byte, err error) {
	programs := []string{"spokectl", "spokelet", "spokelet-hub", "spokelet-task", "spokelet-gce"}
	pack, extension := tarGzip, ".tar.gz"
	if p.os == "windows" {
		programs, pack, extension = programs[:1], zipped, ".zip"
	}
	root := fmt.Sprintf("spokelet-%s-%s-%s", b.version, p.os, p.arch)
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return "", nil, fmt.Errorf("run this at the top of the repository: %w", err)
	}
	charts, err := readTree(manifests.Charts, root+"/manifests", 0o644)
	if err != nil {
		return "", nil, err
	}
	compiled, err := b.compile(ctx, p, root, programs...)
	if err != nil {
		return "", nil, err
	}
	data, err = pack(slices.Concat(compiled, charts, []file{{root + "/LICENSE", 0o644, license}}))
	return root + extension, data, err
}
