# shellcheck shell=bash
# Sourced after build.sh: installs what a build for Windows needs, and what runs it under Wine.

windows_tools=.tools/windows

onednn_wheels="onednn-cpu-vcomp==2023.2.0 onednn-devel-cpu-vcomp==2023.2.0"
# The wheels of nvcc, crt, cccl and NVTX only give headers.
declare -A cuda_wheels=(
  [12]="nvidia-cudnn-cu12==9.10.2.21 nvidia-cublas-cu12==12.9.2.10 nvidia-cuda-runtime-cu12==12.9.79
        nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-nvcc-cu12==12.9.86 nvidia-cuda-cccl-cu12==12.9.27
        nvidia-nvtx-cu12==12.9.79"
  [13]="nvidia-cudnn-cu13==9.19.1.2 nvidia-cublas==13.0.2.14 nvidia-cuda-runtime==13.0.96
        nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85
        nvidia-nvtx==13.0.85"
)

# fetch_wheels NAME WHEELS: unpacks wheels for Windows into a folder, again when the list changes.
fetch_wheels() {
  local folder=$windows_tools/$1 wheels wheel
  read -rd '' -a wheels <<<"$2" || true
  [[ $(cat "$folder/wheels" 2>/dev/null) != "${wheels[*]}" ]] || return 0
  python3 -m pip --version &>/dev/null || install_packages python3-pip
  say "Fetching $1 for Windows with pip into $folder"
  rm -rf "$folder"
  python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
    --platform win_amd64 --dest "$folder/downloads" "${wheels[@]}" >&2 || die "could not fetch $1 for Windows"
  for wheel in "$folder"/downloads/*.whl; do
    unzip -qo "$wheel" -d "$folder"
  done
  # Intel's wheels keep their files where pip would move them from.
  [[ $1 != onednn ]] || cp -rlf "$folder"/*.data/data/Library "$folder"
  rm -r "$folder/downloads"
  printf '%s\n' "${wheels[*]}" >"$folder/wheels"
}

# fetch_sources FOLDER PACKAGE...: unpacks the sources of Debian's packages. The lists of sources
# stay in FOLDER, so that the machine's own apt is left as it is.
fetch_sources() (
  local file package version
  mkdir -p "$1/parts" "$1/lists/partial"
  cd "$1" || exit
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ ! -f $file ]] || sed -E 's/^(Types: )?deb( |$)/\1deb-src\2/' "$file" >"parts/${file##*/}"
  done
  local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/parts"
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
  "${apt[@]}" update &>/dev/null || true
  # A mirror may list a security update whose sources it does not have.
  for package in "${@:2}"; do
    for version in $(apt-cache "${apt[@]:2}" showsrc "$package" | sed -n 's/^Version: //p' | sort -rV); do
      ! "${apt[@]}" source "$package=$version" &>/dev/null || continue 2
    done
    exit 1
  done
)

# Debian has neither library for MinGW, and the DLLs of other makers need Microsoft's runtime.
build_image_libraries() {
  local prefix=$PWD/$windows_tools/images sources=$PWD/$windows_tools/images/sources
  [[ ! -f $prefix/lib/libpng16.a ]] || return 0
  install_packages nasm dpkg-dev
  say "Building libjpeg-turbo and libpng for Windows in $windows_tools/images"
  rm -rf "$prefix"
  fetch_sources "$sources" libjpeg62-turbo libpng-dev || die "could not fetch the sources of libjpeg-turbo and libpng"
  local jpeg=("$sources"/libjpeg-turbo-*/) png=("$sources"/libpng1.6-*/)
  local flags=(-G Ninja -Wno-dev -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=x86_64
    -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-posix -DCMAKE_FIND_ROOT_PATH=/usr/x86_64-w64-mingw32
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE=-O2 "-DCMAKE_INSTALL_PREFIX=$prefix")
  cmake -S "${jpeg[0]}" -B "$sources/jpeg" "${flags[@]}" -DENABLE_SHARED=OFF -DREQUIRE_SIMD=ON >/dev/null
  cmake -S "${png[0]}" -B "$sources/png" "${flags[@]}" -DPNG_SHARED=OFF -DPNG_TESTS=OFF -DAWK= >/dev/null
  cmake --build "$sources/jpeg" --target jpeg-static >/dev/null
  cmake --build "$sources/png" --target png_static >/dev/null
  install -D -m 644 -t "$prefix/include" "${jpeg[0]}"{jpeglib,jmorecfg,jerror}.h "$sources/jpeg/jconfig.h" \
    "${png[0]}"{png,pngconf}.h "$sources/png/pnglibconf.h"
  cat "${jpeg[0]}"{LICENSE.md,README.ijg} >"$prefix/libjpeg-turbo.txt"
  cp "${png[0]}LICENSE" "$prefix/libpng.txt"
  install -D -m 644 -t "$prefix/lib" "$sources/jpeg/libjpeg.a" "$sources/png/libpng16.a"
  rm -r "$sources"
}

# provide_windows_libraries MAJOR...
provide_windows_libraries() {
  local major
  install_build_packages
  install_packages g++-mingw-w64-x86-64-posix libz-mingw-w64-dev unzip
  fetch_wheels onednn "$onednn_wheels"
  build_image_libraries
  for major in "$@"; do
    fetch_wheels "cuda$major" "${cuda_wheels[$major]}"
  done
}

# configure_for_windows PRESET ARCHITECTURES ROOT...: each Linux toolkit compiles a module's kernels.
configure_for_windows() {
  local root majors=()
  for root in "${@:3}"; do
    majors+=("$(toolkit_major "$root")")
  done
  provide_windows_libraries "${majors[@]}"
  configure_with "$1" "$(IFS=';' && echo "${*:3}")" "$2"
}

# Microsoft's runtime may be used for tests, and may not be passed on.
provide_wine() {
  install_packages wine wine64 googletest
  fetch_from_conda_forge "$windows_tools/runtime" vcomp140.dll --platform=win-64 vc14_runtime vcomp14
}

provide_powershell() {
  fetch_from_conda_forge "$windows_tools/powershell" bin/pwsh powershell
}
