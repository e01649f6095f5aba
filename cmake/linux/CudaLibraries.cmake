# Links a CUDA module against the libraries of its toolkit.

# The folders of these libraries, in the build as when installed. CMake would otherwise pad the RPATH
# with empty entries, each of which stands for the current folder.
function(cuda_module_rpath name)
  list(TRANSFORM ARGN REPLACE "/[^/]+$" "" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  list(FILTER folders EXCLUDE REGEX "^(/usr)?/lib(64|/x86_64-linux-gnu)?$")
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "${folders}" BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# The module's stubs of cuBLASLt and of the driver, for `plan --card`. Their files have other names
# than the real ones, so that the loader never finds them by itself.
include(linux/StubLibrary)
function(add_planning_stubs module major cublas cudnn)
  execute_process(COMMAND "${CMAKE_NM}" --dynamic --defined-only "${cublas}" OUTPUT_VARIABLE symbols
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T [A-Za-z0-9_]+" functions "${symbols}")
  list(TRANSFORM functions REPLACE "^ T " "")
  add_stub_library(${module}_planning src/backend/cuda/planning/cublaslt_stub.cpp
                   libcublasLt.so.${major} 0 ${functions})
  file(REAL_PATH "${cudnn}" cudnn)
  cmake_path(REPLACE_FILENAME cudnn libcudnn_graph.so.9)
  driver_functions_of("${cudnn}" functions)
  add_stub_library(${module}_planning_driver src/backend/cuda/planning/driver_stub.cpp
                   libcuda.so.1 ${no_device_status} ${functions})
endfunction()

function(add_cuda_library name major root)
  set(folders "${root}/targets/x86_64-linux" "${root}")
  find_path(cuda_include cuda_runtime_api.h HINTS ${folders} PATH_SUFFIXES include NO_CACHE)
  find_path(cudnn_include cudnn_graph.h HINTS "${root}" ENV CUDNN_ROOT PATH_SUFFIXES include NO_CACHE)
  set(search PATH_SUFFIXES lib64 lib NO_CACHE)
  find_library(cudart cudart_static HINTS ${folders} ${search})
  find_library(cublas NAMES cublasLt libcublasLt.so.${major} HINTS "${root}" ${folders} ${search})
  find_library(cudnn NAMES cudnn libcudnn.so.9 HINTS "${root}" ENV CUDNN_ROOT ${search})
  if(NOT (cuda_include AND cudnn_include AND cudart AND cublas AND cudnn))
    message(NOTICE "Left out: the toolkit in ${root} lacks cuDNN 9, cuBLAS or the static runtime.")
    return()
  endif()

  add_library(${name}_headers INTERFACE)
  target_include_directories(${name}_headers SYSTEM INTERFACE "${cuda_include}" "${cudnn_include}")
  add_library(${name} MODULE ${cuda_host_sources})
  target_link_libraries(${name} PRIVATE "${cudnn}" "${cublas}" "${cudart}" Threads::Threads ${CMAKE_DL_LIBS} rt)
  # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH, which may lead to another CUDA.
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags LINKER:--no-undefined
                      LINKER:--exclude-libs,ALL)
  cuda_module_rpath(${name} "${cudnn}" "${cublas}")
  add_planning_stubs(${name} ${major} "${cublas}" "${cudnn}")
endfunction()
