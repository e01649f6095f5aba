# shellcheck shell=bash
# Sourced after packages.sh: writes a folder as a tar archive, compressed as its name says.

compressor_of() {
  case $1 in
    *.tar.zst) echo "zstd -T0" ;;
    *.tar.gz) echo pigz ;;
    *.tar.xz) echo "xz -T0" ;;
    *.tar) echo cat ;;
    *) die "an archive's name ends in .tar.zst, .tar.gz, .tar.xz or .tar, and '${1##*/}' does not" ;;
  esac
}

require_writable_place() {
  [[ -d ${1%/*}/ && -w ${1%/*}/ ]] || die "cannot write $1: its folder is missing or not writable"
}

# Refuses a name that write_archive could not write, before any long work.
prepare_archive() {
  local compressor
  compressor=$(compressor_of "$1") || exit
  require_writable_place "$1"
  [[ ! -d $1 ]] || die "cannot write $1: it is a folder"
  compressor=${compressor%% *}
  command -v "$compressor" >/dev/null || install_packages "${compressor/xz/xz-utils}"
}

# write_archive FOLDER ARCHIVE. An older archive stays until the new one is whole.
write_archive() {
  local compressor
  read -ra compressor < <(compressor_of "$2")
  tar -c --sort=name --owner=0 --group=0 --numeric-owner -C "${1%/*}" "${1##*/}" |
    "${compressor[@]}" >"$1.partial"
  mv "$1.partial" "$2"
}
