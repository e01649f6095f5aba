# shellcheck shell=bash
# Sourced in the project's top folder: finds the libraries that a build loads, and copies them with
# their licences into an installation.

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

# The C and C++ runtimes stay the machine's own: its driver and its MPI are built against them, and
# ours could be older. The driver's libraries must be of the kernel module's release.
system_runtime='/lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so[^/]*$'
driver_library='/lib(cuda\.so|nvidia-)[^/]*$'
nvidia_library='/lib(cu|nv|nccl)[^/]*$'

# What these files link, directly or not, and may be copied. Of one name, the first file's is taken.
linked_libraries() {
  local listing
  listing=$(ldd "$@") || die "ldd cannot read $*"
  ! grep -v 'libcudnn_' <<<"$listing" | grep ' => not found' >&2 || die "a library of $* is missing"
  sed -n 's/^\t.* => \(.*\) (0x.*)$/\1/p' <<<"$listing" | awk -F / '!seen[$NF]++' |
    { grep -vE -e "$system_runtime" -e "$driver_library" || true; }
}

host_libraries() {
  linked_libraries "$@" | { grep -vE "$nvidia_library" || true; }
}

# Each *_licence takes a file with links resolved, and prints its licence's text or nothing.

# conda leaves licences in its package cache.
conda_licence() {
  local prefix=${1%/*} record package
  while [[ -n $prefix && ! -d $prefix/conda-meta ]]; do
    prefix=${prefix%/*}
  done
  record=$(grep -lsF "\"${1#"$prefix"/}\"" "$prefix"/conda-meta/*.json | head -n 1) || true
  [[ -n $record ]] || return 0
  package=$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$record")
  find "$package/info/licenses" -type f -exec cat {} + 2>/dev/null || true
}

wheel_licence() {
  local folder=${1%/*} record
  while [[ -n $folder ]]; do
    record=$(grep -lsF "/${1##*/}," "$folder"/{,dist-info/}*.dist-info/RECORD | head -n 1) || true
    if [[ -n $record ]]; then
      find "${record%/*}" -type f -iname 'licen[cs]e*' -exec cat {} +
      return
    fi
    folder=${folder%/*}
  done
}

# Debian's copyright files only point to the common licences.
debian_licence() {
  local package common
  package=$(dpkg-query -S "$1" "${1#/usr}" 2>/dev/null | head -n 1) || true
  package=${package%%: *}
  local copyright=/usr/share/doc/${package%:*}/copyright
  [[ -n $package && -f $copyright ]] || return 0
  dpkg-query -W -f='From the package ${Package} ${Version}, whose source is ${source:Package}.\n\n' \
    "$package"
  cat "$copyright"
  for common in /usr/share/common-licenses/*; do
    if grep -qE "$common([^-.0-9]|\.?$|\. )" "$copyright"; then
      printf '\n%s:\n\n' "$common" && cat "$common"
    fi
  done
}

# As NVIDIA's archives and installer, and oneDNN's own build, leave it.
nearby_licence() {
  local root=${1%/lib*/*} name=${1##*/lib}
  root=${root%/targets/*}
  cat "$root"/{LICENSE*,EULA.txt,share/doc/"${name%%.*}"/LICENSE*} 2>/dev/null || true
}

# copy_licence FILE DESTINATION
copy_licence() {
  local real finder
  real=$(realpath "$1")
  mkdir -p "${2%/*}"
  for finder in conda_licence wheel_licence debian_licence nearby_licence; do
    "$finder" "$real" >"$2"
    [[ ! -s $2 ]] || return 0
  done
  die "no licence was found for $real. Save it as LICENSE beside that file's lib folder"
}

# carry_library FILE NAME PREFIX: NAME is under lib/cnnbench, and may start with a module's folder.
carry_library() {
  install -D -m 644 "$1" "$3/lib/cnnbench/$2"
  copy_licence "$1" "$3/share/doc/cnnbench/licenses/$2.txt"
}

# carry_host_libraries PREFIX FILE...
carry_host_libraries() {
  local prefix=$1 libraries library
  shift
  libraries=$(host_libraries "$@")
  while read -r library; do
    carry_library "$library" "${library##*/}" "$prefix"
  done <<<"$libraries"
}

# version_field LISTING ROW version|file, of what `cnnbench --version=MODULE` prints.
version_field() {
  local -A group=([version]=1 [file]=2)
  sed -nE "s|^$2 +([0-9.]+), (/.*)|\\${group[$3]}|p" <<<"$1"
}

# cudnn_parts MODULE CUDNN: the parts of the old API, a third of cuDNN, only if the module calls it.
cudnn_parts() {
  local folder=${2%/*} part legacy_calls
  legacy_calls=$(comm -23 <(symbols "$1" --undefined-only | grep ^cudnn) \
    <(symbols "$folder/libcudnn_graph.so.9" --defined-only))
  for part in "$folder"/libcudnn_*.so.9; do
    [[ -z $legacy_calls && $part =~ _(ops|cnn|adv)\.so\.9$ ]] || echo "$part"
  done
}

symbols() {
  nm -D --format=just-symbols "$@" | cut -d @ -f 1 | sort
}

# nvidia_libraries MODULE_NAME LISTING: all that the module links, and that it or cuDNN opens.
nvidia_libraries() {
  local module cudnn cublas nvrtc opened nccl
  module=$(sed -n "s/^$1 *//p" <<<"$2")
  cudnn=$(version_field "$2" cuDNN file)
  cublas=$(version_field "$2" cuBLAS file)
  nvrtc=$(version_field "$2" NVRTC file)
  [[ -n $cudnn && -n $nvrtc ]] || die "the $1 module needs all of cuDNN, and NVRTC:"$'\n'"$2"
  mapfile -t opened < <(cudnn_parts "$module" "$cudnn")
  opened+=("${nvrtc%.so*}.so.${1#cuda}")
  opened+=("${nvrtc%/*}/libnvrtc-builtins.so.$(version_field "$2" NVRTC version)")
  for nccl in "$PWD/.tools/nccl${1#cuda}"/nvidia/nccl/lib/libnccl.so.2 \
    {"${cudnn%/*}","${cublas%/*}"}/libnccl.so.2 ""; do
    [[ ! -e $nccl ]] || break
  done
  [[ -n $nccl ]] || say "The toolkit of $1 has no NCCL, so several GPUs will need the machine's own."
  opened+=(${nccl:+"$nccl"})
  { printf '%s\n' "${opened[@]}" && linked_libraries "$module" "${opened[@]}"; } |
    grep -E "$nvidia_library" | awk -F / '!seen[$NF]++'
}

# carry_nvidia_libraries PROGRAM MODULE_NAME PREFIX. Their licence does not allow a change to them.
carry_nvidia_libraries() {
  local listing libraries library name
  listing=$(env -u CNNBENCH_CUDA_LIBS -u LD_LIBRARY_PATH "$1" --version="$2") ||
    die "the $2 module does not load"
  libraries=$(nvidia_libraries "$2" "$listing") || exit
  rm -rf "${3:?}"/{lib/cnnbench,share/doc/cnnbench/licenses}/"$2"
  while read -r library; do
    name=${library##*/}
    # cuDNN asks first for a part by its full version, and would take any other copy of that name.
    [[ $name != libcudnn_* ]] || name=${name%.9}.$(version_field "$listing" cuDNN version)
    carry_library "$library" "$2/$name" "$3"
  done <<<"$libraries"
}

# needs_of FOLDER [FIND_TEST...]: "glibc 2.34 and a libstdc++ with GLIBCXX_3.4.29".
needs_of() {
  local wanted
  wanted=$(find "$1/bin" "$1/lib" -type f "${@:2}" -exec objdump -p {} + |
    sed -nE 's/^ +0x[0-9a-f]+ 0x[0-9a-f]+ [0-9]+ (GLIBC(XX)?_[0-9.]+)$/\1/p' | sort -uV)
  echo "glibc $(sed -n 's/^GLIBC_//p' <<<"$wanted" | tail -n 1) and a libstdc++ with" \
    "$(grep GLIBCXX <<<"$wanted" | tail -n 1)"
}
