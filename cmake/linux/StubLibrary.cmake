# A library that takes the place of the one called `soname`, once it is loaded. Each function in ARGN
# returns `status`, unless `source` defines it.
function(add_stub_library name source soname status)
  set(functions ${ARGN})
  list(REMOVE_DUPLICATES functions)
  list(TRANSFORM functions REPLACE "(.+)" "extern \"C\" [[gnu::weak]] int \\1() { return ${status}@end@ }")
  list(JOIN functions "\n" lines)
  set(end ";")
  set(defaults "${CMAKE_CURRENT_BINARY_DIR}/${name}_defaults.cpp")
  file(CONFIGURE OUTPUT "${defaults}" CONTENT "${lines}\n" @ONLY)

  add_library(${name} MODULE ${source} "${defaults}")
  target_compile_options(${name} PRIVATE -O0)
  # cuBLASLt's symbols carry the soname as their version.
  target_link_options(${name} PRIVATE LINKER:-soname,${soname} LINKER:--default-symver)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET default UNITY_BUILD OFF)
endfunction()
