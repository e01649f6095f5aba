# Stand-ins for NVIDIA's two driver libraries and for our CUDA module, which tests/cli/*/test_gpu_*.py
# put before the unchanged program.
add_library(standin_driver MODULE standin_driver.cpp)
add_library(standin_module MODULE standin_module.cpp)
target_link_libraries(standin_module PRIVATE cnnbench_cpu)
target_compile_options(standin_driver PRIVATE -O0)
target_compile_options(standin_module PRIVATE -O0)

set(toolkits ${CNNBENCH_CUDA_ROOTS} "${PROJECT_SOURCE_DIR}/.tools/cuda12" /usr/local/cuda)
find_path(nvml_include nvml.h HINTS ${toolkits} PATH_SUFFIXES targets/x86_64-linux/include include
          NO_CACHE)
if(nvml_include AND EXISTS "${nvml_include}/cuda.h")
  add_executable(nvidia_headers_test headers_test.cpp)
  target_include_directories(nvidia_headers_test SYSTEM PRIVATE "${nvml_include}")
  target_link_libraries(nvidia_headers_test PRIVATE GTest::gtest_main)
  target_compile_options(nvidia_headers_test PRIVATE -O0 -Wno-deprecated-declarations)
  add_test(NAME nvidia_headers COMMAND nvidia_headers_test)
else()
  add_test(NAME nvidia_headers COMMAND "${CMAKE_COMMAND}" -E echo "There is no cuda.h with nvml.h.")
  set_tests_properties(nvidia_headers PROPERTIES SKIP_REGULAR_EXPRESSION "no cuda.h")
endif()
