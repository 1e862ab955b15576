# shellcheck shell=bash
# Sourced by the scripts. Each function is quick when it has nothing to do, and writes only to
# stderr, so that the program's stdout stays clean.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${TRAINYARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trainyard}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 "$@")
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get $*"
    command=(sudo "${command[@]}")
  fi
  "${command[@]}" </dev/null >&2
}

# Takes a file with one Debian package a line.
install_packages() {
  command -v dpkg-query >/dev/null ||
    die "the set-up needs Debian or Ubuntu; docs/install.md shows the build with plain CMake"
  local package missing=()
  while read -r package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done <"$1"
  ((${#missing[@]} > 0)) || return 0
  say "Installing with apt: ${missing[*]}"
  apt_get update || true # one unreachable source need not stop the others
  apt_get install -y --no-install-recommends "${missing[@]}"
}

# Empty if there is none.
nvcc_path() { PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v nvcc || true; }

# As in 12.8. Empty without a toolkit.
cuda_release() {
  local nvcc
  nvcc=$(nvcc_path)
  [[ -z $nvcc ]] || "$nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p'
}

has_volta_or_older() {
  local capabilities
  capabilities=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || return 1
  grep -qE '^([0-6]\.|7\.[0-4])' <<<"$capabilities"
}

# PyPI's wheel is built with CUDA 13. A CUDA 12 toolkit needs one from PyTorch's own index, where
# cu126 lacks Blackwell, and cu128 lacks Volta and older.
venv=$cache/venv
torch_index=()
toolkit=$(cuda_release)
if [[ $toolkit == 12.* ]]; then
  flavour=cu126
  if ((${toolkit#12.} >= 8)) && ! has_volta_or_older; then flavour=cu128; fi
  venv=$cache/venv-$flavour
  torch_index=(--index-url "https://download.pytorch.org/whl/$flavour")
fi

# Takes a requirements file, then options for pip.
install_wheels() {
  local requirements=$1 stamp
  stamp=$venv/installed-$(basename "$1")
  shift
  ! cmp -s "$requirements" "$stamp" || return 0
  say "Installing with pip into $venv: $(grep -v '^#' "$requirements" | xargs)"
  [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --no-cache-dir --no-compile "$@" -r "$requirements" </dev/null >&2
  cp "$requirements" "$stamp"
}

install_libtorch() {
  install_wheels "$root/third_party/requirements-build.txt" "${torch_index[@]}"
  cmake "-Dcusparselt_folder=$(libtorch_root)/../nvidia/cusparselt/lib" \
    -P "$root/packaging/TrimRunpath.cmake" >&2
}

# MLflow wants another Arrow than the program is built with, so the tests' servers live apart.
install_servers() {
  venv=$cache/servers install_wheels "$root/third_party/requirements-servers.txt"
  export PATH=$PATH:$cache/servers/bin
}

libtorch_root() { echo "$venv"/lib/python3*/site-packages/torch; }

# Ubuntu packages Chromium only as a snap, so there Playwright fetches its own.
install_browser() {
  if grep -q '^ID=debian' /etc/os-release; then
    install_packages <(echo chromium)
  elif [[ ! -e $venv/installed-browser ]]; then
    say "Installing headless Chromium with Playwright"
    "$venv/bin/playwright" install --with-deps --only-shell chromium </dev/null >&2
    touch "$venv/installed-browser"
  fi
}

# Takes a folder in the cache, a program that it must hold, and packages.
install_from_conda_forge() {
  [[ ! -x $cache/$1/bin/$2 ]] || return 0
  command -v micromamba >/dev/null || die "micromamba is needed to install $2 from conda-forge"
  say "Installing from conda-forge into $cache/$1: ${*:3}"
  micromamba create --yes --quiet --prefix "$cache/$1" --channel conda-forge "${@:3}" >&2
}

# Unpacked and not installed: the package would pull in a dictionary server.
install_demo_corpus() {
  local corpus=$root/corpora/foldoc.txt scratch
  [[ ! -s $corpus ]] || return 0
  say "Unpacking the demo's text from the package dict-foldoc into $corpus"
  scratch=$(mktemp -d)
  chmod 777 "$scratch" # apt downloads as a user of its own
  (
    cd "$scratch" || exit
    apt-get -qq download dict-foldoc 2>/dev/null || { apt_get update && apt-get -qq download dict-foldoc; }
  ) >&2
  dpkg-deb -x "$scratch"/dict-foldoc*.deb "$scratch/files"
  mkdir -p "$root/corpora"
  gzip -dc <"$scratch/files/usr/share/dictd/foldoc.dict.dz" >"$corpus.partial"
  mv "$corpus.partial" "$corpus"
  rm -rf "$scratch"
}
