#include "system/shared_library.h"

#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>

namespace cnnbench::system {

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

void load_siblings(const void* address, const std::string& prefix, const std::string& suffix) {
  Dl_info holder{};
  if (dladdr(address, &holder) == 0 || holder.dli_fname == nullptr) {
    return;
  }
  std::error_code unreadable;
  for (const auto& file : std::filesystem::directory_iterator(
           std::filesystem::path(holder.dli_fname).parent_path(), unreadable)) {
    if (const std::string name = file.path().filename();
        name.starts_with(prefix) && name.ends_with(suffix)) {
      const SharedLibrary loaded(file.path());
    }
  }
}

}  // namespace cnnbench::system
