# embed_text(TARGET FILE NAMESPACE NAME) compiles FILE into TARGET as `const char* NAME()`.
# At build time this file runs again as a script, to write that function.
if(CMAKE_SCRIPT_MODE_FILE)
  file(READ "${INPUT}" text)
  file(WRITE "${OUTPUT}" "namespace cnnbench::${NAMESPACE} {\n"
                         "const char* ${NAME}() { return R\"embedded(${text})embedded\"; }\n}\n")
  return()
endif()

function(embed_text target file namespace name)
  set(input "${PROJECT_SOURCE_DIR}/${file}")
  set(output "${PROJECT_BINARY_DIR}/embedded/${name}.cpp")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${input}" "-DOUTPUT=${output}" "-DNAMESPACE=${namespace}"
            "-DNAME=${name}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS "${input}" "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()
