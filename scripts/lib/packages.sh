# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing, and says so on standard error.

say() {
  printf '%s\n' "$*" >&2
}

die() {
  say "$0: $*"
  exit 2
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "this needs root, and there is no sudo. As root, run: $*"
  fi
}

# Takes Debian package names. Without apt, the build itself says what it cannot find.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  as_root "${apt[@]}" update >&2 || say "The package lists could not be updated; trying the old ones"
  as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
    die "could not install ${missing[*]}"
}

# unpack_package FOLDER NAME: for a package that would start a server if it were installed.
unpack_package() {
  [[ ! -d $1/usr ]] || return 0
  say "Unpacking $2 into $1"
  mkdir -p "$1"
  (cd "$1" && apt-get -qq download "$2" && dpkg-deb --extract "$2"_*.deb . && rm "$2"_*.deb) >&2 ||
    die "could not fetch $2"
}

install_build_packages() {
  install_packages g++ cmake ninja-build libdnnl-dev libfmt-dev nlohmann-json3-dev zlib1g-dev \
    libcli11-dev libbenchmark-dev libjpeg-dev libpng-dev libprotozero-dev
}

install_test_packages() {
  install_build_packages
  install_packages python3 git libgtest-dev libgmock-dev libboost-context-dev dataset-fashion-mnist \
    libjpeg-turbo-progs
  provide_rattler
  install_packages openmpi-bin libopenmpi-dev
  # What reads and packs an installation.
  install_packages zsh fish mandoc binutils patchelf zstd dpkg-dev file
}

# install_python_packages FOLDER REQUIREMENT...: a virtual environment, remade when the list changes.
install_python_packages() {
  local folder=$1
  shift
  [[ $(cat "$folder/requirements" 2>/dev/null) == "$*" ]] && return 0
  install_packages python3-venv ca-certificates
  say "Installing $* into $folder"
  python3 -m venv --clear "$folder" || die "could not make $folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || die "could not install $*"
  printf '%s\n' "$*" >"$folder/requirements"
}

provide_rattler() {
  install_packages ca-certificates curl
  install_python_packages .tools/rattler py-rattler==0.30.0
}

# conda_forge FOLDER ARGUMENT...: makes FOLDER anew. CNNBENCH_CONDA_MIRROR names a mirror of the channel.
conda_forge() {
  provide_rattler
  .tools/rattler/bin/python scripts/lib/conda_forge.py "--channel=${CNNBENCH_CONDA_MIRROR:-conda-forge}" "$@" >&2 ||
    die "could not fetch $1"
}

# fetch_from_conda_forge FOLDER FILE ARGUMENT...: does nothing if FOLDER has FILE.
fetch_from_conda_forge() {
  [[ -e $1/$2 ]] || conda_forge "$1" "${@:3}"
}
