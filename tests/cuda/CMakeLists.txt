# The table of cases on a real card, through the module that the program itself would load. It lies
# beside the program for that reason.
add_executable(gpu_tests card_test.cpp)
target_link_libraries(gpu_tests PRIVATE test_support)
set_target_properties(gpu_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_test(NAME real_card COMMAND gpu_tests)
set_tests_properties(real_card PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests" RUN_SERIAL ON)

if(NOT cuda_module_targets)
  add_test(NAME cuda_standin COMMAND "${CMAKE_COMMAND}" -E echo "There is no CUDA toolkit.")
  set_tests_properties(cuda_standin PROPERTIES SKIP_REGULAR_EXPRESSION "no CUDA toolkit")
  return()
endif()

# The tuner's questions, put to each module's own cuDNN. The stubs of cuBLASLt and of the driver let
# it plan all its engines.
foreach(module IN LISTS cuda_module_targets)
  get_target_property(libraries ${module} LINK_LIBRARIES)
  get_target_property(rpath ${module} INSTALL_RPATH)
  add_executable(${module}_test real_cudnn_test.cpp $<TARGET_OBJECTS:${module}>)
  if(NOT CNNBENCH_KERNELS_BY_NAME)
    target_sources(${module}_test PRIVATE "${PROJECT_BINARY_DIR}/${module}_kernels.o")
    set_source_files_properties("${PROJECT_BINARY_DIR}/${module}_kernels.o" PROPERTIES GENERATED ON)
  endif()
  add_dependencies(${module}_test ${module})
  target_link_libraries(${module}_test PRIVATE ${libraries} test_support)
  target_link_options(${module}_test PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${module}_test PROPERTIES INSTALL_RPATH "${rpath}" BUILD_WITH_INSTALL_RPATH ON)
  cnnbench_add_gtest(${module}_cudnn ${module}_test)
  set_tests_properties(${module}_cudnn ${module}_cudnn_slow PROPERTIES ENVIRONMENT
    "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR};LD_PRELOAD=lib${module}_planning.so:lib${module}_planning_driver.so")
endforeach()

list(GET cuda_module_targets 0 module)
add_library(cnnbench_cuda_headers ALIAS ${module}_headers)
set(CNNBENCH_SANITIZE_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all)
add_subdirectory(../standin standin)

# The unchanged back end and kernels, built for the host.
list(FILTER cuda_host_sources EXCLUDE REGEX "/module\\.cpp$")
add_library(cuda_on_standin OBJECT ${cuda_host_sources})
target_compile_options(cuda_on_standin PRIVATE -O0)
target_link_libraries(cuda_on_standin PUBLIC cuda_standin cnnbench_backend)
# nvcc's own launch has no code of ours, so the tests launch by name wherever the toolkit can.
get_target_property(version ${module} TOOLKIT_VERSION)
if(version VERSION_LESS 12.8)
  add_library(kernels_on_standin OBJECT "${cuda_kernels}")
  target_compile_options(kernels_on_standin PRIVATE -O1)
else()
  add_kernels_by_name(kernels_on_standin ${module})
  target_sources(kernels_on_standin PRIVATE kernel_handles.cpp)
endif()
target_link_libraries(kernels_on_standin PUBLIC cuda_standin)
# This is the build's longest compilation, so it does not wait for the stand-in's library.
set_target_properties(kernels_on_standin PROPERTIES OPTIMIZE_DEPENDENCIES ON)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources EXCLUDE REGEX "/(card|real_cudnn)_test\\.cpp$")
add_executable(cuda_standin_tests ${sources})
target_link_libraries(cuda_standin_tests PRIVATE cuda_on_standin kernels_on_standin cnnbench_micro test_support)
foreach(shard 0 1)
  cnnbench_add_gtest(cuda_standin_${shard} cuda_standin_tests)
  set_tests_properties(cuda_standin_${shard} cuda_standin_${shard}_slow
                       PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=1;GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}"
                                  TIMEOUT 3600)
endforeach()

# The same as a module, with a stand-in for NCCL, for tests/cli/benchmark/test_several_gpus.py.
add_library(standin_multi_gpu MODULE ../standin/multi_gpu/module.cpp ../standin/multi_gpu/nccl.cpp)
target_link_libraries(standin_multi_gpu PRIVATE cuda_on_standin kernels_on_standin)
