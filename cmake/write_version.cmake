# Run at every build with SOURCE, OUTPUT and VERSION set. Rewrites OUTPUT only when it changes.
cmake_policy(VERSION 3.22)
execute_process(
  COMMAND git describe --always --dirty --exclude=*
  WORKING_DIRECTORY "${SOURCE}"
  OUTPUT_VARIABLE commit
  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(commit AND EXISTS "${SOURCE}/.git")
  string(APPEND VERSION " (${commit})")
endif()

# A module and the program share the types of the modules' interfaces, so the build's identity is the
# hash of those headers and of all that they include.
set(pending "${SOURCE}/src/backend/cuda_module.h" "${SOURCE}/src/data/image_set.h"
            "${SOURCE}/src/distributed/mpi_process_group.h" "${SOURCE}/src/backend/cpu/on_demand/cpu_module.h")
set(seen "")
while(pending)
  list(POP_FRONT pending header)
  if(EXISTS "${header}" AND NOT header IN_LIST seen)
    list(APPEND seen "${header}")
    file(SHA1 "${header}" digest)
    string(SHA1 identity "${identity}${digest}")
    file(STRINGS "${header}" lines REGEX "^#include \"")
    foreach(root "${SOURCE}" "${SOURCE}/src")
      list(TRANSFORM lines REPLACE "#include \"(.+)\".*" "${root}/\\1" OUTPUT_VARIABLE included)
      list(APPEND pending ${included})
    endforeach()
  endif()
endwhile()

file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT [[
#include "os/version.h"
const char* cnnbench::os::version() { return "@VERSION@"; }
const char* cnnbench::os::build_identity() { return "@identity@"; }
]] @ONLY)
