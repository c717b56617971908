#!/usr/bin/env bash
# Installs what the node tests need, builds the image, and runs them. Arguments go to go test.
set -euo pipefail
cd "$(dirname "$0")/../.."

skip() { echo "SKIPPED test-node: $1" >&2; exit 0; }
[ "$(uname -s)" = Linux ] || skip "a node needs Linux"
[ "$(id -u)" = 0 ] || skip "a kubelet needs root"
unshare --net --mount --pid --fork true || skip "this machine allows no new namespaces"
command -v apt-get >/dev/null || skip "it takes its container runtime from Debian's packages"

# The packages are unpacked and not installed, so that no service starts and none is replaced.
tools="${XDG_CACHE_HOME:-$HOME/.cache}/spokelet/node-tools"
export PATH="$tools/debian/usr/bin:$tools/debian/usr/sbin:$tools/helm/bin:$PATH:/usr/sbin:/sbin"
if [ ! -d "$tools/debian" ] || ! command -v iptables >/dev/null || ! command -v ip >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-upgrade iproute2 iptables libseccomp2 >/dev/null
  work=$(mktemp -d)
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User=root containerd runc containernetworking-plugins busybox-static prometheus)
  for package in "$work"/*.deb; do dpkg --extract "$package" "$work/debian"; done
  mkdir -p "$tools" && rm -rf "$tools/debian" && mv "$work/debian" "$tools" && rm -rf "$work"
fi
if ! command -v helm >/dev/null; then
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$tools/helm" --override-channels -c conda-forge kubernetes-helm=4.2
  else
    GOBIN="$tools/helm/bin" go install "helm.sh/helm/v4/cmd/helm@$(go list -m -f '{{.Version}}' helm.sh/helm/v4)"
  fi
fi

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
make --no-print-directory image VERSION=test PLATFORMS="linux/$(go env GOARCH)" DIST="$out"
SPOKELET_NODE_TOOLS="$tools/debian" SPOKELET_NODE_IMAGE="$out/spokelet-test-image-$(go env GOARCH).tar" \
  go test -vet=off -count=1 -v -timeout 10m ./test/node "$@"
