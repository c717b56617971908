package cli

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spokelet/spokelet/internal/demo/gitserver"
	"github.com/spokelet/spokelet/internal/platform/task"
)

// harvester has a repository, and what a cluster has before it arrives.
//
//go:embed harvester
var harvester embed.FS

const (
	demoRepo  = "harvester"
	demoLabel = "provider.cattle.io=harvester"
)

// follow is the demo's second part: a group, and a Git repository for it.
func (d *demo) follow(ctx context.Context, binaries string) (err error) {
	if _, err := findProgram(task.Program); err != nil {
		return err
	}
	if d.git, err = gitserver.Start(filepath.Join(d.dir, "git"), gitserver.Options{TLS: true}); errors.Is(err, exec.ErrNotFound) {
		d.sayf("\nThe second part, delivery from Git, is left out: its Git server needs the program git.")
		return nil
	} else if err != nil {
		return err
	}
	caFile := filepath.Join(d.dir, "git-ca.crt")
	if err := errors.Join(d.commitSample(), os.WriteFile(caFile, d.git.CA, 0o600), os.CopyFS(d.dir, harvester)); err != nil {
		return err
	}
	hub, first := d.planes[0], d.planes[1]
	d.sayf("\nPart two: OS images, cloud-init, a storage class and a Longhorn job, from a Git server on this machine.")
	d.sayf("The clusters get stand-ins for Harvester's kinds, and %s already has one of the images.", first.Name)
	prepared := filepath.Join(d.dir, "harvester", "cluster")
	for _, plane := range d.planes[1:] {
		if err := d.kubectl(ctx, binaries, plane, "create", "-f", filepath.Join(prepared, "kinds.yaml")); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"wait", "--for=condition=Established", "crd/virtualmachineimages.harvesterhci.io"}, {"create", "-f", filepath.Join(prepared, "present.yaml")},
	} {
		if err := d.kubectl(ctx, binaries, first, args...); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"label", "cluster", first.Name, demoLabel},
		{"group", "create", demoRepo, "-l", demoLabel},
		{"repo", "add", demoRepo, d.git.URL(demoRepo), "--group", demoRepo, "--ca-file", caFile, "--wait"},
		{"label", "cluster", d.planes[2].Name, demoLabel},
		{"repo", "sync", demoRepo, "--wait"},
		{"get", "groups"}, {"get", "repos"},
	} {
		if err := d.spokectl(ctx, hub, d.out, args...); err != nil {
			return err
		}
	}
	return d.kubectl(ctx, binaries, first, "get", "virtualmachineimages,recurringjobs,storageclasses", "--all-namespaces")
}

func (d *demo) commitSample() error {
	const top = "harvester/repo"
	files := map[string]string{}
	err := fs.WalkDir(harvester, top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := harvester.ReadFile(path)
		files[strings.TrimPrefix(path, top+"/")] = string(content)
		return err
	})
	if err == nil {
		_, err = d.git.Commit(demoRepo, "main", files)
	}
	return err
}
