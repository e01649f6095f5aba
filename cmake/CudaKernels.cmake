# Compiles our CUDA kernels. CMake's own CUDA language takes a single toolkit per build, so nvcc is
# called directly.
set(CNNBENCH_CUDA_ARCHITECTURES "common" CACHE STRING
    "Compute capabilities to compile for, as 61;90, or common")
set(CNNBENCH_NVCC_HOST_COMPILER "" CACHE STRING "The g++ for nvcc, if it cannot use the usual one")
option(CNNBENCH_KERNELS_BY_NAME "Launch kernels by name from a fatbin, as on Windows" ${WIN32})

set(common_architectures 50 60 61 70 75 80 86 89 90 100 120)
file(GLOB_RECURSE cuda_kernel_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu")
set(by_name_folder "${PROJECT_SOURCE_DIR}/kernels/cuda/by_name")

# All kernels are one unit, since nvcc spends seconds on the headers of each. Tests build it too.
set(cuda_kernels "${PROJECT_BINARY_DIR}/cuda_kernels.cpp")
list(TRANSFORM cuda_kernel_sources REPLACE "(.+)" "#include \"\\1\"" OUTPUT_VARIABLE lines)
list(JOIN lines "\n" lines)
file(CONFIGURE OUTPUT "${cuda_kernels}" CONTENT "${lines}\n")

# Machine code for each wanted architecture that this nvcc has, and PTX of the newest for later cards.
function(cuda_code_options nvcc result)
  execute_process(COMMAND "${nvcc}" --list-gpu-arch OUTPUT_VARIABLE listed)
  string(REGEX MATCHALL "[0-9]+" supported "${listed}")
  set(chosen "")
  foreach(wanted IN ITEMS "${CNNBENCH_CUDA_ARCHITECTURES}" "${common_architectures}")
    if(NOT chosen)
      foreach(architecture IN LISTS wanted)
        if(architecture IN_LIST supported)
          list(APPEND chosen ${architecture})
        endif()
      endforeach()
    endif()
  endforeach()
  list(SORT chosen COMPARE NATURAL)
  list(GET chosen -1 newest)
  list(TRANSFORM chosen REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1")
  set(${result} ${chosen} "-gencode=arch=compute_${newest},code=compute_${newest}" PARENT_SCOPE)
endfunction()

# Adds the rule for the file ${module}_kernels.o, which for a launch by name is only a fatbin.
function(compile_kernels module nvcc)
  cuda_code_options("${nvcc}" options)
  if(CNNBENCH_WERROR)
    list(APPEND options -Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  endif()
  set(output "${PROJECT_BINARY_DIR}/${module}_kernels.o")
  set(kept "${PROJECT_BINARY_DIR}/${module}_kept")
  set(host_compiler "${CMAKE_CXX_COMPILER}")
  set(kind -c)
  set(keep_fatbin "")
  if(CNNBENCH_KERNELS_BY_NAME)
    set(kind -fatbin)
    set(keep_fatbin COMMAND "${CMAKE_COMMAND}" -E copy "${output}" "${kept}/cuda_kernels.fatbin")
  endif()
  if(WIN32)
    # This is Linux's nvcc, which reads the kernels with Linux's g++.
    set(host_compiler g++)
    list(APPEND options -Xfatbin=--host=windows)
  endif()
  if(CNNBENCH_NVCC_HOST_COMPILER)
    set(host_compiler "${CNNBENCH_NVCC_HOST_COMPILER}")
  endif()
  set(compile "${nvcc}" -std=c++20 -O2 -ccbin "${host_compiler}" "-I${PROJECT_SOURCE_DIR}"
              -Xcompiler=-fPIC,-fvisibility=hidden -Wno-deprecated-gpu-targets -x cu)
  # tests/kernels reads the PTX and machine code that are kept, and compiles more in the same way.
  file(WRITE "${kept}.txt" "${compile}\n${common_architectures}\n")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${kept}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${kept}"
    COMMAND ${compile} --threads=4 ${options} --keep --keep-dir "${kept}" -MD -MF "${output}.d"
            ${kind} "${cuda_kernels}" -o "${output}"
    ${keep_fatbin}
    DEPFILE "${output}.d"
    COMMENT "Compiling the kernels of ${module}"
    VERBATIM)
  add_custom_target(${module}_nvcc DEPENDS "${output}")
endfunction()

# Gives `target` the host side of a module's kernels, which launches them by name. The target must
# find a cuda_runtime.h for a host compiler.
function(add_kernels_by_name target module)
  set(script "${PROJECT_SOURCE_DIR}/cmake/write_kernel_table.cmake")
  set(unit "${CMAKE_CURRENT_BINARY_DIR}/${target}_by_name.cpp")
  add_custom_command(
    OUTPUT "${unit}"
    COMMAND "${CMAKE_COMMAND}" "-DKEPT=${PROJECT_BINARY_DIR}/${module}_kept" "-DKERNELS=${cuda_kernels}"
            "-DOUTPUT=${unit}" -P "${script}"
    DEPENDS ${module}_nvcc "${PROJECT_BINARY_DIR}/${module}_kernels.o" "${script}"
    VERBATIM)
  add_library(${target} OBJECT "${unit}" "${by_name_folder}/kernel_library.cpp")
  # Kernels with the same host code must keep different addresses.
  target_compile_options(${target} PRIVATE -O1 -fno-ipa-icf -fno-strict-aliasing)
  target_compile_definitions(${target} PRIVATE CNNBENCH_KERNELS_BY_NAME)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endfunction()
