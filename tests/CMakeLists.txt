find_package(Python3 REQUIRED COMPONENTS Interpreter)
if(WIN32)
  include(windows/Wine.cmake)
else()
  find_package(benchmark REQUIRED)
  find_package(GTest REQUIRED)
endif()

# A test whose suite's name starts with Slow runs only under scripts/test --full.
function(cnnbench_add_gtest name)
  add_test(NAME ${name} COMMAND ${ARGN} --gtest_filter=-Slow*:*/Slow*)
  add_test(NAME ${name}_slow COMMAND ${ARGN} --gtest_filter=Slow*:*/Slow*)
  set_tests_properties(${name}_slow PROPERTIES LABELS slow)
endfunction()

# What several tests share.
file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
add_library(test_support STATIC ${sources})
target_link_libraries(test_support PUBLIC cnnbench_validate GTest::gmock GTest::gtest_main)
target_compile_options(test_support PUBLIC -O0)

# The folders mirror src.
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(standin|cuda|windows)/")
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE cnnbench_commands test_support)
target_compile_definitions(unit_tests PRIVATE "CNNBENCH_SOURCE=\"${PROJECT_SOURCE_DIR}\"")
cnnbench_add_gtest(unit unit_tests)

# The tests of the file readers alone, which scripts/test_sanitized builds.
file(GLOB sources CONFIGURE_DEPENDS data/*_test.cpp onnx/*_test.cpp record/*_test.cpp harness/checkpoint_test.cpp)
add_executable(reader_tests EXCLUDE_FROM_ALL ${sources})
target_link_libraries(reader_tests PRIVATE cnnbench_harness cnnbench_onnx GTest::gmock GTest::gtest_main)

if(WIN32)
  add_subdirectory(windows)
  # The quick part of the tests for Windows leaves these out, since they take minutes to compile.
  set_target_properties(unit_tests test_support googletest PROPERTIES EXCLUDE_FROM_ALL ON)
  set_tests_properties(unit PROPERTIES LABELS slow)
  return()
endif()

# Python drives the program as a user's script would. A file named test_slow_* is slow, and runs
# with PyTorch at hand, or with TensorFlow, or with a browser for the report's page.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */test_*.py cli/*/test_*.py)
list(FILTER scripts EXCLUDE REGEX "^windows/")
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "/(.*/)?test_(.*)\\.py" "_\\2" name "${script}")
  set(python "${Python3_EXECUTABLE}")
  set(labels "")
  if(script MATCHES "/test_slow_")
    set(python "${PROJECT_SOURCE_DIR}/.tools/peer/bin/python")
    set(labels slow)
  endif()
  if(script MATCHES "/test_slow_page")
    set(python "${PROJECT_SOURCE_DIR}/.tools/browser/bin/python")
  endif()
  if(script MATCHES "/test_slow_(tensorflow|keras)")
    set(python "${PROJECT_SOURCE_DIR}/.tools/tensorflow/bin/python")
  endif()
  cmake_path(GET script PARENT_PATH folder)
  cmake_path(GET script FILENAME file)
  add_test(NAME ${name} COMMAND "${python}" -m unittest discover -p "${file}"
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
  set_tests_properties(
    ${name}
    PROPERTIES LABELS "${labels}" ENVIRONMENT
               "CNNBENCH=$<TARGET_FILE:cnnbench>;PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts:${CMAKE_CURRENT_SOURCE_DIR}/cli")
endforeach()

# oneDNN's cap also picks the width of our own kernels, so any machine proves the narrower ones.
foreach(isa AVX2 SSE41)
  add_test(NAME cpu_${isa} COMMAND unit_tests --gtest_filter=Cpu*)
  set_tests_properties(cpu_${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
endforeach()

add_subdirectory(cuda)
add_subdirectory(standin/driver driver)
