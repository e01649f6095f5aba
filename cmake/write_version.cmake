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

file(GLOB headers "${SOURCE}/src/backend/*.h" "${SOURCE}/src/error/*.h" "${SOURCE}/src/graph/*.h"
     "${SOURCE}/src/plan/*.h")
foreach(header IN LISTS headers)
  file(SHA1 "${header}" digest)
  string(SHA1 identity "${identity}${digest}")
endforeach()

file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT [[
#include "system/version.h"
const char* cnnbench::system::version() { return "@VERSION@"; }
const char* cnnbench::system::build_identity() { return "@identity@"; }
]] @ONLY)
