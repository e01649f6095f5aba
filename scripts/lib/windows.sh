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

# provide_windows_libraries MAJOR...
provide_windows_libraries() {
  local major
  install_build_packages
  install_packages g++-mingw-w64-x86-64-posix libz-mingw-w64-dev unzip
  fetch_wheels onednn "$onednn_wheels"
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
  CONDA_OVERRIDE_WIN=10 fetch_from_conda_forge "$windows_tools/runtime" vcomp140.dll --platform=win-64 vc14_runtime vcomp14
}

provide_powershell() {
  fetch_from_conda_forge "$windows_tools/powershell" bin/pwsh powershell
}
