# shellcheck shell=bash
# Sourced by the other scripts, in the project's top folder: configures and builds $build_folder.

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh
# shellcheck source=scripts/lib/toolkits.sh
source scripts/lib/toolkits.sh

build_folder=build

# configure PRESET: for the toolkits and cards that are here.
configure() {
  provide_toolkits
  configure_with "$1" "$(toolkit_roots)" "$(architectures)"
}

# configure_with PRESET ROOTS ARCHITECTURES: runs CMake only when they are not those of last time.
configure_with() {
  local roots compiler options=(--preset "$1" "-DCNNBENCH_CUDA_ROOTS=$2" "-DCNNBENCH_CUDA_ARCHITECTURES=$3")
  [[ $1 == windows* ]] || options+=("-DCNNBENCH_MPI=$(command -v mpicc >/dev/null && echo ON || echo OFF)")
  if [[ $(cat "$build_folder/options" 2>/dev/null) != "${options[*]}" ]]; then
    IFS=';' read -ra roots <<<"$2"
    compiler=$(host_compiler "${roots[@]}")
    cmake "${options[@]}" "-DCNNBENCH_NVCC_HOST_COMPILER=$compiler" -B "$build_folder" --log-level=NOTICE >/dev/null
    printf '%s\n' "${options[*]}" >"$build_folder/options"
  fi
}

# Prints nothing when there is nothing to do.
build() {
  if cmake --build "$build_folder" --target "$@" -- -n 2>&1 | grep -qE 'Building|Compiling|Linking|Re-running'; then
    cmake --build "$build_folder" --parallel "$(nproc)" --target "$@" >&2
  else
    cmake --build "$build_folder" --target "$@" -- --quiet >&2
  fi
}

build_gpu_tests() {
  install_test_packages
  configure test
  build cnnbench cuda_modules gpu_tests
}

# The same programs in $build_folder/by_name, with modules that launch kernels as on Windows.
build_modules_by_name() {
  local folder=$build_folder/by_name
  cmake --preset release -B "$folder" --log-level=NOTICE -DCNNBENCH_KERNELS_BY_NAME=ON \
    "-D$(grep ^CNNBENCH_NVCC_HOST_COMPILER "$build_folder/CMakeCache.txt")" \
    "-DCNNBENCH_CUDA_ROOTS=$(toolkit_roots)" "-DCNNBENCH_CUDA_ARCHITECTURES=$(architectures)" >&2 &&
    build_folder=$folder build cuda_modules && cp "$build_folder"/{cnnbench,gpu_tests} "$folder"
}
