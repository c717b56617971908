package main

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/spf13/cobra"
)

const imageBin = "usr/local/bin"

type imageOptions struct {
	platforms      []string
	push, caBundle string
	gce            bool
}

// programs returns the programs in the image, which is named after the first one. spokelet-gce is large and
// optional, so it has an image of its own that no managed cluster has to pull.
func (o imageOptions) programs() []string {
	if o.gce {
		return []string{"spokelet-gce"}
	}
	return []string{"spokelet", "spokelet-hub", "spokelet-task"}
}

func (b *builder) imageCommand() *cobra.Command {
	var o imageOptions
	cmd := &cobra.Command{
		Use: "image", Short: "Build the image that holds the agent and the hub", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return b.images(cmd.Context(), o) },
	}
	cmd.Flags().StringSliceVar(&o.platforms, "platforms", []string{"linux/amd64", "linux/arm64"}, "platforms to build for")
	cmd.Flags().StringVar(&o.push, "push", "",
		"push to REGISTRY/NAME:TAG, with Docker's or Podman's login, instead of writing tarballs")
	cmd.Flags().StringVar(&o.caBundle, "ca-bundle", "/etc/ssl/certs/ca-certificates.crt",
		"PEM file of the roots that the image trusts")
	cmd.Flags().BoolVar(&o.gce, "gce", false, "build the image of spokelet-gce instead")
	return cmd
}

func (b *builder) images(ctx context.Context, o imageOptions) error {
	platforms, err := parsePlatforms(o.platforms)
	if err != nil {
		return err
	}
	target, program := o.push, o.programs()[0]
	if target == "" {
		// No registry can have this name, so a node that lacks the image never pulls someone else's.
		target = "spokelet.invalid/" + program + ":" + b.version
	}
	// Validation is strict, so that a name without a registry is never pushed to a public one.
	tag, err := name.NewTag(target, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%q: write the image as REGISTRY/NAME:TAG: %w", target, err)
	}
	roots, err := os.ReadFile(o.caBundle)
	if err != nil || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		return fmt.Errorf("%s holds no certificates: name this machine's bundle of roots with CA_BUNDLE", o.caBundle)
	}
	var images []v1.Image
	for _, p := range platforms {
		programs, err := b.compile(ctx, p, imageBin, o.programs()...)
		if err != nil {
			return err
		}
		image, err := assemble(p, program, b.version,
			append(programs, file{"etc/ssl/certs/ca-certificates.crt", 0o644, roots}))
		if err != nil {
			return err
		}
		if o.push != "" {
			images = append(images, image)
			continue
		}
		path := filepath.Join(b.out, fmt.Sprintf("%s-%s-image-%s.tar", program, b.version, p.arch))
		if err := tarball.WriteToFile(path, tag, image); err != nil {
			return err
		}
		fmt.Printf("%s holds %s\n", path, tag)
	}
	if o.push == "" {
		return nil
	}
	return push(ctx, tag, images)
}

func assemble(p platform, program, version string, files []file) (v1.Image, error) {
	var content bytes.Buffer
	if err := writeTar(&content, files); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil },
		tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Env: []string{"PATH=/" + imageBin}, Cmd: []string{program},
			Labels: map[string]string{
				"org.opencontainers.image.version": version, "org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// push stores the images under one tag, from which each node pulls the one for its architecture.
func push(ctx context.Context, tag name.Tag, images []v1.Image) error {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, image := range images {
		config, err := image.ConfigFile()
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()},
		})
	}
	login := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), login); err != nil {
		return fmt.Errorf("push %s: %w", tag, err)
	}
	digest, err := index.Digest()
	fmt.Printf("pushed %s@%s\n", tag, digest)
	return err
}
