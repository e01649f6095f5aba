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
  // The dynamic loader's message, if the library did not load.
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

// Returns the path of one of our own modules, or "" if it is missing. Modules are beside the
// program in a build, and in ../lib/cnnbench when installed.
std::string module_file(const std::string& name);

// The names in the folder that holds `file`, sorted.
std::vector<std::string> names_beside(const std::string& file);

// Loads `name`, or else `name` with a longer version, from the folder that holds `file`, so that a
// later search for it finds that copy. Where the folder has neither, the system searches.
SharedLibrary load_beside(const std::string& file, const std::string& name);

}  // namespace cnnbench::os
