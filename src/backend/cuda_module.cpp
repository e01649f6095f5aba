#include "backend/cuda_module.h"

#include <filesystem>

#include "error/error.h"
#include "system/host.h"
#include "system/kernel_files.h"
#include "system/shared_library.h"
#include "system/version.h"
#include "text/words.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

// The folders of CNNBENCH_CUDA_LIBS. For pip's wheels, site-packages or its nvidia folder will do.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders;
  std::error_code absent;
  for (const std::string& root : split(system::environment("CNNBENCH_CUDA_LIBS"), ':')) {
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
      if (fs::exists(folder / name, absent) && system::SharedLibrary(folder / name)) {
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

struct Attempt {
  const CudaModule* module = nullptr;
  std::string problem{};
};

Attempt try_module(int major) {
  const fs::path path =
      fs::path(system::executable_folder()) / fmt::format("libcnnbench_cuda{}.so", major);
  if (std::error_code absent; !fs::exists(path, absent)) {
    return {.problem = fmt::format("{} is not beside the program", path.filename().string())};
  }
  preload_libraries(major);
  const system::SharedLibrary library(path);
  if (!library) {
    return {.problem = library.problem()};
  }
  CudaModuleEntry* entry = library.find<CudaModuleEntry>(kCudaModuleEntry);
  const CudaModule* module = entry != nullptr ? entry(system::build_identity()) : nullptr;
  if (module == nullptr) {
    fail(Status::kDevice, "{} is from another build of cnnbench: build the two together",
         path.string());
  }
  return {module};
}

}  // namespace

std::vector<int> usable_cuda_majors(const CudaTarget& target) {
  const auto& [name, capability, driver] = target;
  if (capability < 50) {
    fail(Status::kDevice,
         "{} has compute capability {}.{}, and cuDNN 9 needs 5.0 or later: the card is too old",
         name, capability / 10, capability % 10);
  }
  const bool is_blackwell = capability >= 100;
  if (driver < (is_blackwell ? 12080 : 12000)) {
    fail(Status::kDevice,
         "the NVIDIA driver supports CUDA {}.{}, and {} needs {}: install driver {} or later",
         driver / 1000, driver % 1000 / 10, name, is_blackwell ? "12.8" : "12.0",
         is_blackwell ? 570 : 525);
  }
  return capability >= 75 && driver >= 13000 ? std::vector{13, 12} : std::vector{12};
}

const CudaModule& load_cuda_module(const CudaTarget& target) {
  std::vector<int> majors = usable_cuda_majors(target);
  if (const std::string wanted = system::environment("CNNBENCH_CUDA_MAJOR"); !wanted.empty()) {
    std::erase_if(majors, [&](int major) { return std::to_string(major) != wanted; });
    if (majors.empty()) {
      fail(Status::kDevice, "CNNBENCH_CUDA_MAJOR={} does not suit {} and its driver", quote(wanted),
           target.name);
    }
  }
  std::vector<std::string> problems;
  for (const int major : majors) {
    const Attempt attempt = try_module(major);
    if (attempt.module != nullptr) {
      return *attempt.module;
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

}  // namespace cnnbench
