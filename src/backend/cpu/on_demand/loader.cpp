#include "backend/cpu/on_demand/cpu_module.h"
#include "error/error.h"
#include "os/own_module.h"
#include "os/scheduling.h"
#include "os/shared_library.h"

// The program has these definitions of cpu_backend.h, and the module has the real ones.
namespace cnnbench {
namespace {

const CpuModule& load_cpu_module() {
  const std::string file = os::module_file("cpu");
  if (file.empty()) {
    fail(Status::kDevice, "the CPU back end does not load: {}. Unzip the whole zip",
         os::why_no_module("cpu"));
  }
  [[maybe_unused]] static const bool kIsLimited = (os::limit_spinning(), true);
  const os::SharedLibrary library(file);
  if (!library) {
    fail(Status::kDevice, "the CPU back end does not load: {}", library.problem());
  }
  return *os::enter_module<const CpuModule>(library, file, kCpuModuleEntry);
}

}  // namespace

std::unique_ptr<Backend> open_cpu_backend(int threads) {
  return load_cpu_module().open_backend(threads);
}

std::unique_ptr<Probe> open_cpu_probe(int threads) {
  return load_cpu_module().open_probe(threads);
}

}  // namespace cnnbench
