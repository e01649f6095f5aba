cmake_minimum_required(VERSION 3.22)
project(cnnbench VERSION 0.1.0 LANGUAGES CXX)

option(CNNBENCH_TESTS "Build the tests" OFF)
option(CNNBENCH_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of the time of compiling and linting a file goes into its headers, so a folder is one unit.
option(CMAKE_UNITY_BUILD "Compile each folder as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# g++ 12 warns falsely of overlap inside std::string (GCC bug 105329).
set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers
             $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# g++ saves a tenth of its time if it collects no garbage below 1 GB.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1000000>)
if(CNNBENCH_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
include_directories(. src)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
string(TOLOWER "${CMAKE_SYSTEM_NAME}" system)
include(${system}/Dependencies)
find_package(OneDNN 2.2 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

include(Layers)
target_link_libraries(cnnbench_text PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
target_link_libraries(cnnbench_cli PRIVATE CLI11::CLI11)
target_link_libraries(cnnbench_resident PRIVATE ZLIB::ZLIB)
target_link_libraries(cnnbench_streamed PUBLIC JPEG::JPEG PNG::PNG)
file(GLOB sources CONFIGURE_DEPENDS "src/os/${system}/*.cpp")
target_sources(cnnbench_os PRIVATE ${sources})
target_link_libraries(cnnbench_os PUBLIC Threads::Threads PRIVATE ${system_libraries})
target_link_libraries(cnnbench_cpu_kernels PRIVATE OpenMP::OpenMP_CXX)
target_link_libraries(cnnbench_cpu PRIVATE OneDNN::OneDNN OpenMP::OpenMP_CXX)
target_compile_options(cnnbench_cpu_kernels PRIVATE -O3 -fno-math-errno -fno-trapping-math
                                                    -ffp-contract=fast -Wno-psabi)
set_target_properties(cnnbench_cpu_kernels PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(kernels/cpu/portable_bf16.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(src/check/deviation.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)
foreach(loops backend data reference resident streamed)
  target_compile_options(cnnbench_${loops} PRIVATE $<$<CONFIG:Release>:-O3>)
endforeach()
# The other folders hold no loop whose speed is measured, and they are slow to compile. They get less
# optimisation, and share one precompiled header.
target_precompile_headers(cnnbench_text PRIVATE <algorithm> <chrono> <functional> <map> <optional> <set>
                          <variant> <fmt/format.h> <nlohmann/json.hpp>)
get_directory_property(untimed BUILDSYSTEM_TARGETS)
list(FILTER untimed INCLUDE REGEX "^cnnbench_")
list(FILTER untimed EXCLUDE REGEX "_(backend|cpu|cpu_kernels|data|distributed|reference|resident|streamed)$")
foreach(library IN LISTS untimed)
  target_compile_options(${library} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(NOT library STREQUAL "cnnbench_text")
    target_precompile_headers(${library} REUSE_FROM cnnbench_text)
  endif()
endforeach()

# On Windows oneDNN needs a runtime that a machine may lack, and a GPU run must start without it.
if(WIN32)
  add_library(cpu_module MODULE src/backend/cpu/on_demand/module.cpp)
  target_link_libraries(cpu_module PRIVATE cnnbench_cpu)
  set_target_properties(cpu_module PROPERTIES PREFIX "" OUTPUT_NAME cnnbench_cpu
                                              LIBRARY_OUTPUT_DIRECTORY cpu)
  target_sources(cnnbench_device PRIVATE src/backend/cpu/on_demand/loader.cpp)
else()
  add_library(short_spins OBJECT src/os/linux/start/short_spins.cpp)
  # Only an executable can run code before its libraries start.
  target_link_libraries(cnnbench_device INTERFACE
                        "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:$<TARGET_OBJECTS:short_spins>>")
  add_dependencies(cnnbench_device short_spins)
endif()

include(EmbedText)
embed_text(cnnbench_report src/report/page.html report page_html)
embed_text(cnnbench_report src/report/page.css report page_css)
embed_text(cnnbench_report src/report/charts.js report charts_js)
embed_text(cnnbench_report src/report/overview.js report overview_js)
embed_text(cnnbench_report src/report/page.js report page_js)
embed_text(cnnbench_report src/report/published.tsv report published_tsv)

set(version_source "${PROJECT_BINARY_DIR}/version.cpp")
add_custom_target(
  cnnbench_version
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${version_source}"
          "-DVERSION=${PROJECT_VERSION}" -P "${PROJECT_SOURCE_DIR}/cmake/write_version.cmake"
  BYPRODUCTS "${version_source}"
  VERBATIM)
target_sources(cnnbench_os PRIVATE "${version_source}")
set_source_files_properties("${version_source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(cnnbench src/commands/main.cpp)
target_link_libraries(cnnbench PRIVATE cnnbench_commands)

if(benchmark_FOUND)
  target_link_libraries(cnnbench_micro PRIVATE benchmark::benchmark)
  add_executable(cnnbench-micro src/micro/main.cpp)
  target_link_libraries(cnnbench-micro PRIVATE cnnbench_micro)
elseif(NOT WIN32)
  message(NOTICE "No Google Benchmark: this build leaves out cnnbench-micro.")
endif()

include(CudaModules)
include(${system}/MpiModule OPTIONAL)
include(${system}/Install OPTIONAL)

if(CNNBENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
