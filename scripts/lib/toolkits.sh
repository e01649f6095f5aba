# shellcheck shell=bash
# Sourced by build.sh: finds CUDA toolkits that have cuDNN 9, and fetches one where it is needed.

# cuDNN 9.10 is the last for cards below compute capability 7.5. Only a test reads NVML's header.
declare -A toolkit_versions=([12]="cuda-version=12.9 cudnn=9.10.2.21 cuda-nvml-dev" [13]="cuda-version=13.0 cudnn=9")
toolkit_parts="cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static libcublas-dev cuda-nvrtc-dev cuda-nvtx-dev"

# Ranks with different NCCLs refuse each other, so both modules get the same. This is the last of
# NVIDIA's releases with code for Maxwell, and the first with a wheel for CUDA 13.
nccl_version=2.27.7

# 1204 for CUDA 12.4, or nothing.
toolkit_version() {
  "$1/bin/nvcc" --version 2>/dev/null | sed -nE 's/.*release ([0-9]+)\.([0-9]+).*/\1 \2/p' |
    awk '{print 100 * $1 + $2}'
}

toolkit_major() {
  toolkit_version "$1" | sed 's/..$//'
}

# 90100 for the cuDNN 9.1 that goes with a toolkit, or 0. The places are in the order of the build's.
cudnn_version() {
  local header
  for header in {"$1"/include,"${CUDNN_ROOT:-$1}"/include,/usr/include{,/x86_64-linux-gnu}}/cudnn_version{,_v9}.h; do
    if [[ -f $header ]]; then
      awk '$2 == "CUDNN_MAJOR" {v += 10000 * $3} $2 == "CUDNN_MINOR" {v += 100 * $3} END {print v}' "$header"
      return
    fi
  done
  echo 0
}

# The folder of a usable toolkit of this major version, or nothing. Our own comes first.
toolkit_root() {
  local root on_path
  on_path=$(dirname "$(dirname "$(realpath "$(command -v nvcc || echo /)")")")
  for root in "$PWD/.tools/cuda$1" "${CUDA_HOME:-}" "$on_path" /usr/local/cuda /usr/local/cuda-"$1"*; do
    if [[ $(toolkit_major "$root") == "$1" ]] && (($(cudnn_version "$root") >= 90000)); then
      echo "$root"
      return
    fi
  done
}

# As a CMake list. CNNBENCH_CUDA=off leaves CUDA out.
toolkit_roots() {
  [[ ${CNNBENCH_CUDA:-} == off ]] || { toolkit_root 12 && toolkit_root 13; } | paste -sd ';'
}

fetch_toolkit() {
  [[ -n ${toolkit_versions[$1]:-} ]] || die "CNNBENCH_FETCH_CUDA must be 12, 13 or \"12 13\", not '$1'"
  local packages
  read -ra packages <<<"${toolkit_versions[$1]} $toolkit_parts"
  say "CUDA $1 with cuDNN 9 is needed. It takes about 4 GB of disk."
  conda_forge ".tools/cuda$1" "${packages[@]}"
}

# host_compiler ROOT...: prints conda-forge's g++ if one of these nvccs cannot use the machine's own.
# CUDA 12 declares sinpi and cospi in a way that clashes with glibc 2.41, so that g++ has older headers.
host_compiler() {
  local root compiler=bin/x86_64-conda-linux-gnu-g++
  for root in "$@"; do
    if ! "$root/bin/nvcc" -std=c++20 -x cu -ptx /dev/null -o /dev/null &>/dev/null; then
      fetch_from_conda_forge .tools/nvcc-host "$compiler" gxx_impl_linux-64=12 sysroot_linux-64=2.28
      echo "$PWD/.tools/nvcc-host/$compiler"
      return
    fi
  done
}

# NVIDIA's wheel loads on any distribution. conda-forge's build needs a newer C++ runtime than
# Debian 12 has. A failure returns 1 and leaves what was there.
fetch_nccl() {
  local folder=.tools/nccl$1
  [[ ! -d $folder/nvidia_nccl_cu$1-$nccl_version.dist-info ]] || return 0
  python3 -m pip --version &>/dev/null || (install_packages python3-pip) || return 1
  say "Fetching NCCL $nccl_version for CUDA $1, about 300 MB, with pip into $folder"
  rm -rf "$folder.new"
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-deps \
    --only-binary=:all: --target "$folder.new" "nvidia-nccl-cu$1==$nccl_version" >&2 || return 1
  rm -rf "$folder" && mv "$folder.new" "$folder"
}

# Fetches NCCL, and links it into a fetched toolkit in place of any other. The program looks for the
# library beside cuDNN, and a test reads the header.
provide_nccl() {
  local toolkit=.tools/cuda$1 wheel=nccl$1/nvidia/nccl
  fetch_nccl "$1" || return 1
  [[ -d $toolkit && ! $toolkit/lib/libnccl.so.2 -ef .tools/$wheel/lib/libnccl.so.2 ]] || return 0
  rm -rf "$toolkit"/{bin/nccl*,conda-meta/nccl-*,include/nccl*,lib/libnccl*,lib/pkgconfig/nccl.pc}
  ln -s "../../$wheel/include/nccl.h" "$toolkit/include/" &&
    ln -s "../../$wheel/lib/libnccl.so.2" "$toolkit/lib/"
}

# "61 535" for each card: its compute capability and the driver's release. Debian's driver comes
# without nvidia-smi unless that is asked for, so a program that is built already is asked too. It
# prints a line for each card. Without NVML it knows no release, and CUDA 12's oldest is assumed.
cards() {
  local found
  found=$(PATH=$PATH:/usr/lib/wsl/lib nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader \
    2>/dev/null | sed -nE 's/^([0-9]+)\.([0-9]), ([0-9]+).*/\1\2 \3/p') || true
  [[ -n $found ]] || found=$(build/cnnbench devices --json=- 2>/dev/null |
    sed -nE '/"driver": "[0-9]/!s/$/ "driver": "525/; s/(.*)"driver": "([0-9]+)(.*)/\1\3 \2/
      s/.*"compute_capability": "([0-9]+)\.([0-9])".* ([0-9]+)$/\1\2 \3/p') || true
  [[ -z $found ]] || echo "$found"
}

# toolkit_serves MAJOR CAPABILITY: whether that toolkit is here and supports such a card.
toolkit_serves() {
  local root cuda cudnn
  root=$(toolkit_root "$1")
  [[ -n $root ]] || return 1
  cuda=$(toolkit_version "$root")
  cudnn=$(cudnn_version "$root")
  if (($2 < 75)); then
    ((cuda < 1300 && cudnn < 91100))
  else
    (($2 < 100 || (cuda >= 1208 && cudnn >= 90700)))
  fi
}

# provide_toolkit_for CAPABILITY DRIVER
provide_toolkit_for() {
  local major=12 oldest_driver=$(($1 >= 100 ? 570 : 525))
  if (($2 < oldest_driver)); then
    say "A card of compute capability ${1%?}.${1: -1} needs driver $oldest_driver or later, and this is $2."
    return
  fi
  # The program takes the CUDA 13 module wherever it can, so then that one must serve the card.
  if (($1 >= 75 && $2 >= 580)) && { [[ -n $(toolkit_root 13) ]] || ! toolkit_serves 12 "$1"; }; then
    major=13
  fi
  toolkit_serves "$major" "$1" || fetch_toolkit "$major"
}

# Fetches the toolkits that CNNBENCH_FETCH_CUDA names, and one for any card here that lacks it.
# Each fetched toolkit gets NCCL.
provide_toolkits() {
  local major capability driver
  [[ ${CNNBENCH_CUDA:-} != off ]] || return 0
  for major in ${CNNBENCH_FETCH_CUDA:-}; do
    [[ $(toolkit_major ".tools/cuda$major") == "$major" ]] || fetch_toolkit "$major"
  done
  while read -r capability driver; do
    ((capability < 50)) || provide_toolkit_for "$capability" "$driver"
  done < <(cards | sort -u)
  for major in 12 13; do
    [[ ! -d .tools/cuda$major ]] || provide_nccl "$major" ||
      say "NCCL could not be fetched for CUDA $major. Only several GPUs need it."
  done
}

# What to compile kernels for: the cards here, or with none each toolkit's old ones and a new one.
architectures() {
  local found
  found=$(cards | cut -d ' ' -f 1 | sort -un | paste -sd ';')
  echo "${CNNBENCH_CUDA_ARCHITECTURES:-${found:-52;75;90}}"
}
