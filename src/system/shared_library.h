#pragma once

#include <string>

namespace cnnbench::system {

// A library that stays loaded until the program ends: NVIDIA's keep threads and exit handlers.
class SharedLibrary {
 public:
  // A path, or a name for the system to search for.
  explicit SharedLibrary(const std::string& name);

  explicit operator bool() const { return handle_ != nullptr; }
  // Why it did not load, in the loader's words.
  const std::string& problem() const { return problem_; }

  // Null where the library lacks it.
  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

  // The file that `symbol` really comes from, with links resolved. Empty where it is lacking.
  std::string file_of(const char* symbol) const;

 private:
  void* address_of(const char* symbol) const;

  void* handle_;
  std::string problem_;
};

// Loads the libraries whose names start with `prefix` and end with `suffix` from the folder of the
// one that holds `address`. A later search for one of those names then finds that copy.
void load_siblings(const void* address, const std::string& prefix, const std::string& suffix);

}  // namespace cnnbench::system
