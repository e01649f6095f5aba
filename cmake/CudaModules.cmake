# One loadable module for each CUDA toolkit. CMake's own CUDA language takes a single toolkit a
# build, so nvcc is called directly.
set(CNNBENCH_CUDA_ROOTS "auto" CACHE STRING "Folders of CUDA toolkits, at most one for each major")
set(CNNBENCH_CUDA_ARCHITECTURES "common" CACHE STRING
    "Compute capabilities to compile for, as 61;90, or common")

set(common_architectures 50 60 61 70 75 80 86 89 90 100 120)
file(GLOB_RECURSE cuda_host_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cpp")
list(FILTER cuda_host_sources EXCLUDE REGEX "/cuda/planning/")
file(GLOB cuda_kernel_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu")

set_source_files_properties(src/backend/cuda/module.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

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

# The folders of these libraries, in the build as when installed. CMake would otherwise pad the RPATH
# with empty entries, each of which stands for the current folder.
function(cuda_module_rpath name)
  list(TRANSFORM ARGN REPLACE "/[^/]+$" "" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  list(FILTER folders EXCLUDE REGEX "^(/usr)?/lib(64|/x86_64-linux-gnu)?$")
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "${folders}" BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# The module's stub of cuBLASLt, for `plan --card`. Its file has another name than the real one's,
# so that the loader never finds it by itself.
include(StubLibrary)
function(add_planning_stub module cublas)
  execute_process(COMMAND "${CMAKE_NM}" --dynamic --defined-only "${cublas}" OUTPUT_VARIABLE symbols
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T [A-Za-z0-9_]+" functions "${symbols}")
  list(TRANSFORM functions REPLACE "^ T " "")
  string(REGEX MATCH "[0-9]+$" major ${module})
  add_stub_library(${module}_planning src/backend/cuda/planning/cublaslt_stub.cpp
                   libcublasLt.so.${major} 0 ${functions})
  target_link_libraries(${module}_planning PRIVATE ${module}_headers)
  add_dependencies(${module} ${module}_planning)
endfunction()

function(add_cuda_module root)
  set(nvcc "${root}/bin/nvcc")
  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE banner)
  if(NOT banner MATCHES "release (12|13)\\.")
    message(NOTICE "Left out: ${root} is not a CUDA 12 or 13 toolkit.")
    return()
  endif()
  set(name cnnbench_cuda${CMAKE_MATCH_1})
  set(folders "${root}/targets/x86_64-linux" "${root}")
  find_path(cuda_include cuda_runtime_api.h HINTS ${folders} PATH_SUFFIXES include NO_CACHE)
  find_path(cudnn_include cudnn_graph.h HINTS "${root}" ENV CUDNN_ROOT PATH_SUFFIXES include NO_CACHE)
  set(search PATH_SUFFIXES lib64 lib NO_CACHE)
  find_library(cudart cudart_static HINTS ${folders} ${search})
  find_library(cublas NAMES cublasLt libcublasLt.so.${CMAKE_MATCH_1} HINTS "${root}" ${folders} ${search})
  find_library(cudnn NAMES cudnn libcudnn.so.9 HINTS "${root}" ENV CUDNN_ROOT ${search})
  if(NOT (cuda_include AND cudnn_include AND cudart AND cublas AND cudnn))
    message(NOTICE "Left out: the toolkit in ${root} lacks cuDNN 9, cuBLAS or the static runtime.")
    return()
  endif()

  cuda_code_options("${nvcc}" code_options)
  set(strictness "")
  if(CNNBENCH_WERROR)
    set(strictness -Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  endif()
  set(object "${PROJECT_BINARY_DIR}/${name}_kernels.o")
  set(compile "${nvcc}" -std=c++20 -O2 -ccbin "${CMAKE_CXX_COMPILER}" "-I${PROJECT_SOURCE_DIR}"
              -Xcompiler=-fPIC,-fvisibility=hidden -Wno-deprecated-gpu-targets -x cu)
  # tests/kernels reads the PTX and machine code that are kept, and compiles more in the same way.
  set(kept "${PROJECT_BINARY_DIR}/${name}_kept")
  file(WRITE "${kept}.txt" "${compile}\n${common_architectures}\n")
  add_custom_command(
    OUTPUT "${object}"
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${kept}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${kept}"
    COMMAND ${compile} --threads=4 ${strictness} ${code_options} --keep --keep-dir "${kept}" -MD -MF
            "${object}.d" -c "${cuda_kernels}" -o "${object}"
    DEPFILE "${object}.d"
    COMMENT "Compiling the kernels of ${name}"
    VERBATIM)

  add_library(${name}_headers INTERFACE)
  target_include_directories(${name}_headers SYSTEM INTERFACE "${cuda_include}" "${cudnn_include}")
  add_library(${name} MODULE ${cuda_host_sources} "${object}")
  target_link_libraries(${name} PRIVATE ${name}_headers cnnbench_backend "${cudnn}" "${cublas}"
                                        "${cudart}" Threads::Threads ${CMAKE_DL_LIBS} rt)
  # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH, which may lead to another CUDA.
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags LINKER:--no-undefined
                      LINKER:--exclude-libs,ALL)
  cuda_module_rpath(${name} "${cudnn}" "${cublas}")
  set_target_properties(${name} PROPERTIES TOOLKIT_ROOT "${root}" CUDNN_FILE "${cudnn}")
  add_planning_stub(${name} "${cublas}")
  add_dependencies(cuda_modules ${name})
  set_property(GLOBAL APPEND PROPERTY cuda_module_targets ${name})
endfunction()

find_package(Threads REQUIRED)
add_custom_target(cuda_modules ALL)
set(cuda_roots "${CNNBENCH_CUDA_ROOTS}")
if(cuda_roots STREQUAL "auto")
  find_program(default_nvcc nvcc PATHS /usr/local/cuda/bin NO_CACHE)
  set(cuda_roots "")
  if(default_nvcc)
    file(REAL_PATH "${default_nvcc}" default_nvcc)
    cmake_path(SET cuda_roots NORMALIZE "${default_nvcc}/../..")
  endif()
endif()
foreach(root IN LISTS cuda_roots)
  add_cuda_module("${root}")
endforeach()

get_property(cuda_module_targets GLOBAL PROPERTY cuda_module_targets)
if(NOT cuda_module_targets)
  message(NOTICE "No CUDA toolkit with cuDNN 9: this build leaves out the GPU back end and "
                 "'plan --card'. CNNBENCH_FETCH_CUDA=13 fetches one (12 for cards before Turing).")
endif()
