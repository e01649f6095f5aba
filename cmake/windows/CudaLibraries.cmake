# Links a CUDA module against the DLLs of NVIDIA's wheels for Windows. The two majors have files of
# the same name, so each has a folder.

# The module's stub of cuBLASLt, for `plan --card`. It has the real one's name, in another folder.
function(add_planning_stub module major cublas)
  set(source "${PROJECT_SOURCE_DIR}/src/backend/cuda/planning/cublaslt_stub.cpp")
  file(READ "${source}" defined)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${cublas}" COMMAND grep -oP "^\t\\[ *\\d+\\] \\K[a-z]\\w+$"
                  OUTPUT_VARIABLE functions COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" functions "${functions}")
  set(exports "EXPORTS\n")
  foreach(function IN LISTS functions)
    if(defined MATCHES " ${function}\\(")
      string(APPEND exports "${function}\n")
    else()
      string(APPEND exports "${function} = succeed\n")
    endif()
  endforeach()
  set(defaults "${PROJECT_BINARY_DIR}/${module}_planning")
  file(CONFIGURE OUTPUT "${defaults}.def" CONTENT "${exports}")
  file(CONFIGURE OUTPUT "${defaults}.cpp" CONTENT "extern \"C\" int succeed() { return 0; }\n")
  add_library(${module}_planning MODULE "${source}" "${defaults}.cpp" "${defaults}.def")
  target_link_libraries(${module}_planning PRIVATE ${module}_headers)
  set_target_properties(${module}_planning PROPERTIES PREFIX "" OUTPUT_NAME cublasLt64_${major}
                                                      LIBRARY_OUTPUT_DIRECTORY cuda${major}/planning)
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
  add_planning_stub(${name} ${major} "${folder}/cublasLt64_${major}.dll")
endfunction()
