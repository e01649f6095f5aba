#pragma once

#include <string>
#include <vector>

namespace cnnbench::os {

// A library that stays loaded until the program ends, because NVIDIA's libraries keep threads and
// exit handlers.
class SharedLibrary {
 public:
  // `name` is a path, or a name for the system to search for.
  explicit SharedLibrary(const std::string& name);

  explicit operator bool() const { return handle_ != nullptr; }
  // Why the library did not load. It names any other library that is missing.
  const std::string& problem() const { return problem_; }

  // Returns null if the library lacks the symbol.
  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

  // Returns the file that `symbol` comes from, with links resolved, or "" if the symbol is missing.
  std::string file_of(const char* symbol) const;

 private:
  void* address_of(const char* symbol) const;

  void* handle_;
  std::string problem_;
};

// Our own modules are called "cuda12", "cuda13", "mpi" and, on Windows, "cpu". module_file returns
// a module's path, or "" if it is missing. why_no_module says where it should have been.
std::string module_name(const std::string& module);
std::string module_file(const std::string& module);
std::string why_no_module(const std::string& module);

// The files that stand in for cuBLASLt and for the driver under `plan --card`. They may be missing.
std::vector<std::string> planning_stub_files(int cuda_major);

// Lets the libraries that a module loads later be found in the module's folder.
void search_beside(const std::string& file);

// The folders in which one of pip's NVIDIA wheels keeps its libraries.
std::vector<std::string> wheel_library_folders(const std::string& wheel);

// Loads `name`, or else `name` with a longer version, from the folder that holds `file`, so that a
// later search for it finds that copy. Where the folder has neither, the system searches.
SharedLibrary load_beside(const std::string& file, const std::string& name);

}  // namespace cnnbench::os

// This marks a module's entry point.
#ifdef _WIN32
#define CNNBENCH_EXPORT extern "C" __attribute__((dllexport))
#else
#define CNNBENCH_EXPORT extern "C" __attribute__((visibility("default")))
#endif
