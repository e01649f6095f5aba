# Links a CUDA module against the DLLs of NVIDIA's wheels for Windows. The two majors have files of
# the same name, so each has a folder.

# A stub for `plan --card`. It has the real DLL's name, in another folder. Each function in ARGN returns
# `status`, unless `source` defines it.
function(add_stub_dll name major dll source status)
  set(source "${PROJECT_SOURCE_DIR}/src/backend/cuda/planning/${source}")
  file(READ "${source}" defined)
  set(exports "EXPORTS\n")
  foreach(function IN LISTS ARGN)
    if(defined MATCHES " ${function}\\(")
      string(APPEND exports "${function}\n")
    else()
      string(APPEND exports "${function} = give_status\n")
    endif()
  endforeach()
  set(defaults "${PROJECT_BINARY_DIR}/${name}")
  file(CONFIGURE OUTPUT "${defaults}.def" CONTENT "${exports}")
  file(CONFIGURE OUTPUT "${defaults}.cpp" CONTENT "extern \"C\" int give_status() { return ${status}; }\n")
  add_library(${name} MODULE "${source}" "${defaults}.cpp" "${defaults}.def")
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME ${dll}
                                           LIBRARY_OUTPUT_DIRECTORY cuda${major}/planning)
endfunction()

function(add_planning_stubs module major folder)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${folder}/cublasLt64_${major}.dll"
                  COMMAND grep -oP "^\t\\[ *\\d+\\] \\K[a-z]\\w+$"
                  OUTPUT_VARIABLE functions COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" functions "${functions}")
  add_stub_dll(${module}_planning ${major} cublasLt64_${major} cublaslt_stub.cpp 0 ${functions})
  driver_functions_of("${folder}/cudnn_graph64_9.dll" functions)
  add_stub_dll(${module}_planning_driver ${major} nvcuda driver_stub.cpp ${no_device_status} ${functions})
endfunction()

function(add_cuda_library name major root)
  set(wheels "${windows_tools}/cuda${major}/nvidia")
  file(GLOB include_folders "${wheels}/*/include")
  add_library(${name}_headers INTERFACE)
  target_include_directories(${name}_headers SYSTEM INTERFACE ${include_folders})

  # The DLLs of cuDNN's old API, a third of its size, are never called.
  file(GLOB_RECURSE dlls "${wheels}/*.dll")
  list(FILTER dlls EXCLUDE REGEX "/(cudnn_(adv|cnn|ops)64|nvblas|nvvm|nvToolsExt)[^/]*$|\\.alt\\.dll$")
  place_dlls(cuda${major} ${dlls})

  set(folder "${PROJECT_BINARY_DIR}/cuda${major}")
  add_library(${name} MODULE ${cuda_host_sources})
  target_link_directories(${name} PRIVATE "${folder}")
  target_link_libraries(${name} PRIVATE -l:cudnn64_9.dll -l:cublasLt64_${major}.dll -l:cudart64_${major}.dll)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${folder}")
  add_planning_stubs(${name} ${major} "${folder}")
endfunction()
