#!/usr/bin/env bash
# Installs the programs that the tests run. What it cannot install it names: the tests that need
# it are then skipped, or under CI=true fail.
set -euo pipefail
cd "$(dirname "$0")/.."

DEBIAN=(
  adb bats bubblewrap busybox chromium cmake fonts-dejavu-core g++ g++-aarch64-linux-gnu googletest
  git-lfs iproute2 libgtest-dev mksh openssh-client openssh-server podman postgresql qemu-user
  redis-server runc slirp4netns systemd toybox uidmap
  dropbear-bin qemu-system-arm qemu-system-x86 u-boot-qemu
)
GITHUB_SPEC=(@octokit/openapi@24.0.0 @octokit/webhooks-schemas@7.6.1)
missing=()

has() { command -v "$1" >/dev/null; }

install_debian() {
  local wanted=() package as_root=()
  if ! has dpkg-query; then
    echo "Not Debian or Ubuntu. The tests use what these packages hold: ${DEBIAN[*]}" >&2
    return
  fi
  has npm || DEBIAN+=(npm)
  for package in "${DEBIAN[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      wanted+=("$package")
  done
  ((${#wanted[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo --non-interactive)
  echo "Installing ${wanted[*]}"
  { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends "${wanted[@]}"; } >/dev/null ||
    missing+=("Debian packages: sudo apt-get install ${wanted[*]}")
}

# Debian has no Gitea, and only an old Bazel and Compose.
install_conda() {
  local program=$1 version=$2 manager
  if has "$program" || [[ -x .tools/$program/bin/$program ]]; then return; fi
  for manager in micromamba mamba conda; do
    if has $manager; then
      echo "Installing $program"
      $manager create --yes --quiet --prefix "$PWD/.tools/$program" \
        --override-channels --channel conda-forge "$program=$version" >/dev/null && return
    fi
  done
  missing+=("$program $version: put it on PATH, or install micromamba to get it from conda-forge")
}

# For an emulated board. It is only unpacked, so this machine's own boot stays as it is.
install_kernel() {
  [[ -d .tools/linux/boot ]] && return
  echo "Unpacking a Linux kernel"
  mkdir -p .tools/linux
  (cd .tools/linux &&
    apt-get download -qq "$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/ *Depends: //p')" &&
    dpkg-deb --fsys-tarfile ./*.deb |
    tar -x --wildcards './boot/vmlinuz*' '*/virtio*.ko*' '*failover.ko*' && rm ./*.deb) ||
    missing+=("Debian's linux-image-cloud-amd64, unpacked in .tools/linux")
}

install_npm() {
  local folder=.tools/$1
  shift
  [[ -d $folder/node_modules/${1%@*} ]] && return
  echo "Installing $*"
  mkdir -p "$folder"
  npm install --silent --prefix "$folder" --no-package-lock --no-save --no-audit --no-fund "$@" ||
    missing+=("$*, from npm")
}

install_debian
install_conda bazel 7
install_conda gitea 1.25
install_conda docker-compose 5
install_kernel
install_npm github "${GITHUB_SPEC[@]}"
install_npm axe axe-core@4.14.1

if ((${#missing[@]})); then
  printf 'Missing: %s\n' "${missing[@]}" >&2
  [[ ${CI:-} != true ]]
fi
