#!/usr/bin/env bash
# Installs the programs that the tests run. What it cannot install it names: the tests that need
# it are then skipped, or under CI=true fail. With `windows`, it installs those of `make windows`.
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

conda_create() {
  local prefix=$1 manager
  shift
  for manager in micromamba mamba conda; do
    has $manager && $manager create --yes --quiet --prefix "$prefix" \
      --override-channels --channel conda-forge "$@" >/dev/null && return
  done
  return 1
}

# Debian has no Gitea or SeaweedFS, and only an old Bazel and Compose.
install_conda() {
  local program=$1 version=$2 command=${3:-$1}
  if has "$command" || [[ -x .tools/$program/bin/$command ]]; then return; fi
  echo "Installing $program"
  conda_create "$PWD/.tools/$program" "$program=$version" && return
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

# Windows' own Python and bash, with rigci's dependencies as the wheels that Windows would get.
install_windows_python() {
  local folder=$1 wanted
  wanted=$(.venv/bin/python -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")')
  rm -rf "$folder/packages"
  { [[ -f $folder/python/python.exe ]] ||
    conda_create "$folder/python" --platform win-64 python=3.11 m2-bash; } &&
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
      --platform win_amd64 --python-version 3.11 --only-binary :all: --target "$folder/packages" \
      -c constraints.txt -r <(echo "$wanted") colorama pytest
}

install_wine_prefix() {
  local folder=$1 system=$1/prefix/drive_c/windows/system32
  [[ -f $system/bcryptprimitives.dll ]] && return
  WINEPREFIX=$folder/prefix WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= wine wineboot --init &>/dev/null
  [[ -f $system/bcryptprimitives.dll ]] && return
  # Rust's libraries get random bytes from this DLL, which Wine 8 lacks. An older one has the like.
  echo 'EXPORTS ProcessPrng = advapi32.SystemFunction036' >"$folder/prng.def"
  x86_64-w64-mingw32-as -o "$folder/prng.o" /dev/null &&
    x86_64-w64-mingw32-ld --shared -e 0 -o "$system/bcryptprimitives.dll" "$folder"/prng.{o,def}
}

install_windows() {
  local folder=$PWD/.tools/windows pins python
  DEBIAN=(binutils-mingw-w64-x86-64 redis-server wine wine64)
  pins=$(cat pyproject.toml constraints.txt | cksum)
  mkdir -p "$folder"
  if [[ $(cat "$folder/installed" 2>/dev/null) != "$pins" ]]; then
    echo "Installing Python for Windows"
    install_windows_python "$folder" &
    python=$!
  fi
  install_debian
  install_wine_prefix "$folder" || missing+=("a Wine prefix in .tools/windows")
  if [[ ${python:-} ]]; then
    wait "$python" && echo "$pins" >"$folder/installed" ||
      missing+=("Python for Windows, which needs micromamba")
  fi
}

if [[ ${1:-} == windows ]]; then
  install_windows
else
  has npm || DEBIAN+=(npm)
  install_debian
  install_conda bazel 7
  install_conda gitea 1.25
  install_conda docker-compose 5
  install_conda seaweedfs 4 weed
  install_kernel
  install_npm github "${GITHUB_SPEC[@]}"
  install_npm axe axe-core@4.14.1
fi

if ((${#missing[@]})); then
  printf 'Missing: %s\n' "${missing[@]}" >&2
  [[ ${CI:-} != true ]]
fi
