package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// DefaultVersion is the Kubernetes version of a cluster that names none.
const DefaultVersion = "1.34.3"

const (
	binariesVariable = "SPOKELET_KUBE_BIN"
	installTimeout   = 30 * time.Minute

	apiServerBinary         = "kube-apiserver"
	controllerManagerBinary = "kube-controller-manager"
)

var (
	requiredBinaries = []string{apiServerBinary, controllerManagerBinary, "kubectl"}
	optionalBinaries = []string{"kubelet", "kube-scheduler", "kube-proxy", "kubeadm"}

	versionPattern   = regexp.MustCompile(`^\d+\.\d+\.\d+$`)
	errUnsupportedOS = errors.New("the sandbox runs only on Linux and macOS: on Windows, use WSL")
)

// installer puts a version's programs into prefix/bin. prefix does not exist yet.
type installer func(ctx context.Context, version, prefix string) error

// Binaries returns a folder with kube-apiserver, kube-controller-manager and
// kubectl, and with kubelet, kube-scheduler, kube-proxy and kubeadm when their
// source has them. An empty version means DefaultVersion.
//
// $SPOKELET_KUBE_BIN names the folder for DefaultVersion. Otherwise it is in the
// user's cache, filled on first use by micromamba if that is on PATH, else from
// the official release. progress, which may be nil, receives a message if they are installed.
func Binaries(ctx context.Context, version string, progress io.Writer) (dir string, err error) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		return "", errUnsupportedOS
	}
	version = cmp.Or(version, DefaultVersion)
	if !versionPattern.MatchString(version) {
		return "", fmt.Errorf("%q is not a Kubernetes version: write it like %s", version, DefaultVersion)
	}
	if dir := os.Getenv(binariesVariable); dir != "" && version == DefaultVersion {
		if dir, err = filepath.Abs(dir); err != nil {
			return "", err
		}
		if err := checkBinaries(dir); err != nil {
			return "", fmt.Errorf("$%s: %w; correct it, or unset it to have Kubernetes installed", binariesVariable, err)
		}
		return dir, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for the Kubernetes binaries: %w", err)
	}
	install := officialRelease.install
	if _, err := exec.LookPath("micromamba"); err == nil {
		install = installWithMicromamba
	}
	folder := fmt.Sprintf("kubernetes-%s-%s-%s", version, runtime.GOOS, runtime.GOARCH)
	prefix := filepath.Join(cache, "spokelet", folder)
	if dir, err = ensureInstalled(ctx, install, version, prefix, cmp.Or(progress, io.Discard)); err != nil {
		return "", fmt.Errorf("install Kubernetes %s: %w", version, err)
	}
	return dir, nil
}

// ensureInstalled returns prefix/bin, and first installs the binaries there if they are missing.
// Only one caller installs at a time, and into a staging folder, so prefix never holds half an installation.
func ensureInstalled(
	ctx context.Context, install installer, version, prefix string, progress io.Writer,
) (string, error) {
	dir := filepath.Join(prefix, "bin")
	if checkBinaries(dir) == nil {
		return dir, nil
	}
	ctx, cancel := context.WithTimeout(ctx, installTimeout)
	defer cancel()
	if err := os.MkdirAll(filepath.Dir(prefix), 0o750); err != nil {
		return "", err
	}
	_, _ = fmt.Fprintf(progress, "Installing Kubernetes %s in %s (first run only)\n", version, prefix)
	lock := flock.New(prefix + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for %s: %w", lock.Path(), err)
	}
	defer func() { _ = lock.Unlock() }()
	if checkBinaries(dir) == nil {
		return dir, nil
	}

	// An installation that was killed leaves its staging folder.
	staging := prefix + ".partial"
	if err := errors.Join(os.RemoveAll(staging), os.RemoveAll(prefix)); err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	if err := install(ctx, version, staging); err != nil {
		return "", err
	}
	if err := checkBinaries(filepath.Join(staging, "bin")); err != nil {
		return "", err
	}
	return dir, os.Rename(staging, prefix)
}

func checkBinaries(dir string) error {
	for _, name := range requiredBinaries {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("%s has no executable %s", dir, name)
		}
	}
	return nil
}

func installWithMicromamba(ctx context.Context, version, prefix string) error {
	process, err := StartProcess(filepath.Join(filepath.Dir(prefix), "micromamba-"+version+".log"), nil,
		"micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge",
		"kubernetes-server=="+version, "kubernetes-client=="+version)
	if err != nil {
		return err
	}
	defer process.Kill()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-process.Done():
	}
	if process.exit != nil {
		return process.withLog(process.exit)
	}
	return nil
}
