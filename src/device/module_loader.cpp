#include "device/module_loader.h"

#include <algorithm>
#include <climits>

#include "error/error.h"
#include "os/environment.h"
#include "os/files.h"
#include "os/own_module.h"
#include "os/shared_library.h"
#include "os/system.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// Returns the folders of CNNBENCH_CUDA_LIBS. For pip's wheels, the variable may name site-packages
// or its nvidia folder.
std::vector<std::string> library_folders() {
  std::vector<std::string> folders;
  for (const std::string& root :
       split(os::environment("CNNBENCH_CUDA_LIBS"), os::kSystem.list_separator)) {
    if (root.empty()) {
      continue;
    }
    folders.push_back(root);
    for (const std::string& wheels : {root, os::joined(root, "nvidia")}) {
      for (const std::string& wheel : os::names_in(wheels)) {
        std::ranges::move(os::wheel_library_folders(os::joined(wheels, wheel)),
                          std::back_inserter(folders));
      }
    }
  }
  return folders;
}

// The loader reuses a library that is already loaded under the name that a module or cuDNN asks
// for. Every cuDNN 9 has the same name, so one is taken only from beside this major's cuBLAS.
void preload_libraries(int major) {
  const std::vector<std::string> folders = library_folders();
  const auto preload = [&](const std::string& name) {
    return std::ranges::any_of(folders, [&](const std::string& folder) {
      const std::string path = os::joined(folder, name);
      return os::exists(path) && os::SharedLibrary(path);
    });
  };
  if (preload(os::cuda_library("cublasLt", major))) {
    preload(os::cuda_library("cublas", major));
    preload(os::nvrtc_library(major));
    preload(os::cuda_library("cudnn", 9));
  }
}

std::string module_of(int major) {
  return fmt::format("cuda{}", major);
}

struct Attempt {
  LoadedModule loaded{};
  std::string problem{};
};

Attempt try_module(int major) {
  const std::string path = os::module_file(module_of(major));
  if (path.empty()) {
    return {.problem = os::why_no_module(module_of(major))};
  }
  os::search_beside(path);
  preload_libraries(major);
  const os::SharedLibrary library(path);
  if (!library) {
    return {.problem = library.problem()};
  }
  return {{os::enter_module<const CudaModule>(library, path, kCudaModuleEntry), path}};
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
  std::string broken;
  for (const int major : majors) {
    Attempt attempt = try_module(major);
    if (attempt.loaded.module != nullptr) {
      attempt.loaded.passed_over = broken;
      return std::move(attempt.loaded);
    }
    problems.push_back(fmt::format("CUDA {}: {}", major, attempt.problem));
    broken = os::module_file(module_of(major)).empty() ? "" : problems.back();
  }
  fail(Status::kDevice,
       "no CUDA module for {} loads ({}). {}. If the libraries are elsewhere, as in pip wheels, "
       "name their folder in CNNBENCH_CUDA_LIBS",
       target.name, join(problems, "; "), os::how_to_get_cuda(majors[0]));
}

// The files in backend/cuda/planning say why the stubs are needed.
LoadedModule load_cuda_module_for_planning(const CudaTarget& target) {
  for (const int major : usable_cuda_majors(target)) {
    for (const std::string& stub : os::planning_stub_files(major)) {
      if (os::exists(stub)) {
        const os::SharedLibrary stays_loaded(stub);
      }
    }
  }
  return load_cuda_module(target);
}

std::vector<int> installed_cuda_majors() {
  std::vector<int> majors = usable_cuda_majors(any_cuda_target());
  std::erase_if(majors, [](int major) { return os::module_file(module_of(major)).empty(); });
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
