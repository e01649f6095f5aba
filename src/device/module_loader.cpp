#include "device/module_loader.h"

#include <climits>
#include <filesystem>

#include "error/error.h"
#include "os/shared_library.h"
#include "os/system_files.h"
#include "os/version.h"
#include "text/words.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

// Returns the folders of CNNBENCH_CUDA_LIBS. For pip's wheels, the variable may name site-packages
// or its nvidia folder.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders;
  std::error_code absent;
  for (const std::string& root : split(os::environment("CNNBENCH_CUDA_LIBS"), ':')) {
    if (root.empty()) {
      continue;
    }
    folders.emplace_back(root);
    for (const fs::path& wheels : {fs::path(root), fs::path(root) / "nvidia"}) {
      for (const fs::directory_entry& wheel : fs::directory_iterator(wheels, absent)) {
        folders.push_back(wheel.path() / "lib");
      }
    }
  }
  return folders;
}

// The loader reuses a library that is already loaded under the name that a module or cuDNN asks
// for. Every cuDNN 9 has the same name, so one is taken only from beside this major's cuBLAS.
void preload_libraries(int major) {
  const std::vector<fs::path> folders = library_folders();
  const auto preload = [&](const std::string& name) {
    std::error_code absent;
    for (const fs::path& folder : folders) {
      if (fs::exists(folder / name, absent) && os::SharedLibrary(folder / name)) {
        return true;
      }
    }
    return false;
  };
  if (preload(fmt::format("libcublasLt.so.{}", major))) {
    preload(fmt::format("libcublas.so.{}", major));
    preload(fmt::format("libnvrtc.so.{}", major));
    preload("libcudnn.so.9");
  }
}

std::string module_name(int major) {
  return fmt::format("libcnnbench_cuda{}.so", major);
}

struct Attempt {
  LoadedModule loaded{};
  std::string problem{};
};

Attempt try_module(int major) {
  const fs::path path = os::module_file(module_name(major));
  if (path.empty()) {
    return {.problem = module_name(major) + " is not beside the program or in ../lib/cnnbench"};
  }
  preload_libraries(major);
  const os::SharedLibrary library(path);
  if (!library) {
    return {.problem = library.problem()};
  }
  CudaModuleEntry* entry = library.find<CudaModuleEntry>(kCudaModuleEntry);
  const CudaModule* module = entry != nullptr ? entry(os::build_identity()) : nullptr;
  if (module == nullptr) {
    fail(Status::kDevice, "{} is from another build of cnnbench: build the two together",
         path.string());
  }
  return {{module, path}};
}

// Returns the major versions, best first. CUDA 13 dropped the cards before Turing.
std::vector<int> usable_cuda_majors(const CudaTarget& target) {
  return target.compute_capability >= 75 && target.driver_cuda_version >= 13000
             ? std::vector{13, 12}
             : std::vector{12};
}

}  // namespace

LoadedModule load_cuda_module(const CudaTarget& target) {
  std::vector<int> majors = usable_cuda_majors(target);
  if (const std::string wanted = os::environment("CNNBENCH_CUDA_MAJOR"); !wanted.empty()) {
    std::erase_if(majors, [&](int major) { return std::to_string(major) != wanted; });
    if (majors.empty()) {
      fail(Status::kDevice, "CNNBENCH_CUDA_MAJOR={} does not suit {} and its driver", quote(wanted),
           target.name);
    }
  }
  std::vector<std::string> problems;
  for (const int major : majors) {
    Attempt attempt = try_module(major);
    if (attempt.loaded.module != nullptr) {
      return std::move(attempt.loaded);
    }
    problems.push_back(fmt::format("CUDA {}: {}", major, attempt.problem));
  }
  fail(Status::kDevice,
       "no CUDA module for {} loads ({}). In the source folder, 'CNNBENCH_FETCH_CUDA={} "
       "scripts/run' "
       "fetches the toolkit and cuDNN and builds it. If the libraries are elsewhere, as in pip "
       "wheels, name their folder in CNNBENCH_CUDA_LIBS",
       target.name, join(problems, "; "), majors[0]);
}

// A loaded library stands in for any other with its soname. See planning/cublaslt_stub.cpp.
LoadedModule load_cuda_module_for_planning(const CudaTarget& target) {
  for (const int major : usable_cuda_majors(target)) {
    const std::string stub = os::module_file(fmt::format("libcnnbench_cuda{}_planning.so", major));
    if (!stub.empty()) {
      const os::SharedLibrary stays_loaded(stub);
    }
  }
  return load_cuda_module(target);
}

std::vector<int> installed_cuda_majors() {
  std::vector<int> majors = usable_cuda_majors(any_cuda_target());
  std::erase_if(majors, [](int major) { return os::module_file(module_name(major)).empty(); });
  return majors;
}

LoadedModule load_cuda_major(int major) {
  Attempt attempt = try_module(major);
  if (attempt.loaded.module == nullptr) {
    throw Error(Status::kDevice, attempt.problem);
  }
  return std::move(attempt.loaded);
}

CudaTarget any_cuda_target() {
  return {"a GPU", 90, INT_MAX};
}

}  // namespace cnnbench
