#include "os/shared_library.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "os/files.h"
#include "os/host.h"

namespace cnnbench::os {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)),
      problem_(handle_ == nullptr ? dlerror() : "") {}

std::string SharedLibrary::file_of(const char* symbol) const {
  Dl_info found{};
  if (dladdr(address_of(symbol), &found) == 0) {
    return "";
  }
  std::array<char, PATH_MAX> path{};
  return realpath(found.dli_fname, path.data()) != nullptr ? path.data() : found.dli_fname;
}

void* SharedLibrary::address_of(const char* symbol) const {
  return handle_ == nullptr ? nullptr : dlsym(handle_, symbol);
}

std::string module_name(const std::string& module) {
  return "libcnnbench_" + module + ".so";
}

std::string module_file(const std::string& module) {
  const std::filesystem::path own = std::filesystem::path(executable_file()).parent_path();
  for (const std::filesystem::path& folder : {own, own.parent_path() / "lib" / "cnnbench"}) {
    if (std::string path = folder / module_name(module); exists(path)) {
      return path;
    }
  }
  return "";
}

std::string why_no_module(const std::string& module) {
  return module_name(module) + " is not beside the program or in ../lib/cnnbench";
}

// A loaded library stands in for any other with its soname.
std::vector<std::string> planning_stub_files(int cuda_major) {
  const std::string stem = "cuda" + std::to_string(cuda_major) + "_planning";
  return {module_file(stem), module_file(stem + "_driver")};
}

// The module's RPATH does this.
void search_beside(const std::string& /*file*/) {}

std::vector<std::string> wheel_library_folders(const std::string& wheel) {
  return {joined(wheel, "lib")};
}

SharedLibrary load_beside(const std::string& file, const std::string& name) {
  const std::vector<std::string> names = names_in(folder_of(file));
  const auto found = std::ranges::find_if(
      names, [&](const std::string& each) { return (each + ".").starts_with(name + "."); });
  if (found == names.end()) {
    return SharedLibrary(name);
  }
  const std::filesystem::path path = std::filesystem::path(file).replace_filename(*found);
  SharedLibrary library(path);
  // Loaded by its path, a library answers only to its soname. Once our own RPATH has led to it
  // under its full name, such as libcudnn_graph.so.9.19.0, it answers to that too.
  std::error_code dangling;
  const std::string full_name = std::filesystem::canonical(path, dangling).filename();
  if (library && !full_name.empty()) {
    dlopen(full_name.c_str(), RTLD_NOW | RTLD_NOLOAD);
  }
  return library;
}

}  // namespace cnnbench::os
