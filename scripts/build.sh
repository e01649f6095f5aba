# shellcheck shell=bash
# Sourced by the other scripts, in the project's top folder: configures and builds build/.

# shellcheck source=scripts/packages.sh
source scripts/packages.sh
# shellcheck source=scripts/toolkits.sh
source scripts/toolkits.sh

# configure PRESET: runs CMake only when the options are not those of last time.
configure() {
  provide_toolkits
  local options=(--preset "$1" "-DCNNBENCH_CUDA_ROOTS=$(toolkit_roots)"
    "-DCNNBENCH_CUDA_ARCHITECTURES=$(architectures)")
  if [[ $(cat build/options 2>/dev/null) != "${options[*]}" ]]; then
    cmake "${options[@]}" --log-level=NOTICE >&2
    printf '%s\n' "${options[*]}" >build/options
  fi
}

# Prints nothing when there is nothing to do.
build() {
  if cmake --build build --target "$@" -- -n 2>&1 | grep -qE 'Building|Compiling|Linking|Re-running'; then
    cmake --build build --parallel "$(nproc)" --target "$@" >&2
  else
    cmake --build build --target "$@" -- --quiet >&2
  fi
}

build_gpu_tests() {
  install_test_packages
  configure test
  build cnnbench cuda_modules gpu_tests
}
