# shellcheck shell=bash disable=SC2034,SC2154  # scripts/bundle shares its variables
# The part of scripts/bundle for Windows.

# shellcheck source=scripts/lib/windows.sh
source scripts/lib/windows.sh

default_build_folder=build-bundle-windows
archive_ending=.zip
needs="It is for 64-bit Windows 10, Windows Server 2016 or later. So far it has run only under Wine, and on no card."

part_of_windows='^(advapi32|api-ms-win-.*|kernel32|msvcrt|ole32|setupapi|shell32|ucrtbase|user32)\.dll$'
microsofts_runtime='^(msvcp|vcomp|vcruntime)140(_1)?\.dll$'

prepare_out() {
  [[ $1 == *.zip ]] || die "the name of a bundle for Windows ends in .zip or /, and '${1##*/}' does not"
  require_writable_place "$1"
  [[ ! -d $1 ]] || die "cannot write $1: it is a folder"
  install_packages zip
}

# Windows' "Extract All" makes a folder of the zip's name, so the files are at the top.
write_out() {
  (cd "$folder" && zip -qrX "$stage/partial.zip" .)
  mv "$stage/partial.zip" "$out"
}

configure_release() {
  configure_for_windows windows "$@"
}

require_program() {
  [[ -f $build_folder/cnnbench.exe ]] || die "$build_folder holds no built cnnbench.exe"
}

name_start() {
  echo "cnnbench-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build_folder/CMakeCache.txt")-windows"
}

module_file() {
  echo "$build_folder/cuda$1/cnnbench_cuda$1.dll"
}

# NVIDIA's and Intel's DLLs are copied unchanged.
copy_programs() {
  local major own=(cnnbench.exe cpu/cnnbench_cpu.dll) parts=(cnnbench.exe cpu)
  for major in "${majors[@]}"; do
    own+=("cuda$major/cnnbench_cuda$major.dll" "cuda$major"/planning/{"cublasLt64_$major",nvcuda}.dll)
    parts+=("cuda$major")
  done
  cp -rL "${parts[@]/#/$build_folder/}" "$folder"
  x86_64-w64-mingw32-strip "${own[@]/#/$folder/}"
}

copy_licences() {
  local major library wheel
  for library in nlohmann_json:/usr/include/nlohmann/json.hpp CLI11:/usr/include/CLI/CLI.hpp \
    protozero:/usr/include/protozero/version.hpp fmt:/usr/include/fmt/core.h zlib:/usr/x86_64-w64-mingw32/lib/libz.a \
    mingw-w64:/usr/x86_64-w64-mingw32/lib/libwinpthread.a \
    "gcc:$(x86_64-w64-mingw32-g++-posix -print-file-name=libstdc++.a)"; do
    copy_licence "${library#*:}" "$folder/licenses/${library%%:*}.txt"
  done
  cp "$windows_tools"/images/*.txt "$folder/licenses"
  cat "$windows_tools"/onednn/{onednn_cpu*.dist-info/LICENSE.txt,Library/share/doc/onednn/*} \
    >"$folder/licenses/oneDNN.txt"
  for major in "${majors[@]}"; do
    mkdir "$folder/licenses/cuda$major"
    for wheel in "$windows_tools/cuda$major"/*.dist-info; do
      library=$folder/licenses/cuda$major/$(basename "$wheel" .dist-info).txt
      find "$wheel" -type f -iname 'licen[cs]e*' -exec cat {} + >"$library"
      [[ -s $library ]] || die "no licence was found in $wheel"
    done
  done
}

# Wine has more DLLs than a new Windows, so the imports are read. Only the CPU back end may need
# Microsoft's runtime, and the zip may not hold it.
check_imports() {
  local file import place
  while read -r file; do
    place=${file%/*}
    [[ ! ${file##*/} =~ $microsofts_runtime ]] || die "the bundle may not hold Microsoft's ${file##*/}"
    while read -r import; do
      [[ $import =~ $part_of_windows || -n $(find "$place" -maxdepth 1 -iname "$import") ]] ||
        [[ $place == "$folder/cpu" && $import =~ $microsofts_runtime ]] ||
        die "${file#"$folder"/} needs $import, which is neither in the bundle nor part of Windows"
    done < <(x86_64-w64-mingw32-objdump -p "$file" | sed -n 's/^\tDLL Name: \(.*\)/\L\1/p')
  done < <(find "$folder" -name '*.dll' -o -name '*.exe')
}

write_readme() {
  cat <<END
Unzip the whole folder. Then open PowerShell in it and run:  .\cnnbench.exe doctor
To test the card and cnnbench together, double-click prove.cmd. It leaves one file to send us.

$needs
A GPU needs NVIDIA's driver and nothing else. A run on the CPU also needs Microsoft's Visual C++
2015-2022 Redistributable for x64 (vc_redist.x64.exe).

The manual starts at docs\windows.md. Each library's licence is in the folder licenses.
END
}

# cmd and older versions of Notepad need CRLF.
make_folder() {
  mkdir -p "$folder/models"
  copy_programs
  copy_licences
  cp -r README.md CHANGELOG.md CONTRIBUTING.md docs "$folder"
  cp -r models/examples "$folder/models"
  sed 's/$/\r/' scripts/prove.cmd >"$folder/prove.cmd"
  write_readme | sed 's/$/\r/' >"$folder/README.txt"
  check_imports
}
