# Run while installing, with module_name (such as cuda13), source_folder and built_program set.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
set(prefix "$ENV{DESTDIR}${prefix}")
message(STATUS "Installing: ${prefix}/lib/cnnbench/${module_name}")
execute_process(
  COMMAND bash -euo pipefail -c "source scripts/lib/libraries.sh; carry_nvidia_libraries \"$@\"" cnnbench
          "${built_program}" ${module_name} "${prefix}"
  WORKING_DIRECTORY "${source_folder}" COMMAND_ERROR_IS_FATAL ANY)
file(RPATH_SET FILE "${prefix}/lib/cnnbench/libcnnbench_${module_name}.so"
     NEW_RPATH "$ORIGIN/${module_name}")

file(GLOB carried RELATIVE "${prefix}" "${prefix}/lib/cnnbench/${module_name}/*"
     "${prefix}/share/doc/cnnbench/licenses/${module_name}/*")
list(TRANSFORM carried PREPEND "${CMAKE_INSTALL_PREFIX}/")
list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${carried})
