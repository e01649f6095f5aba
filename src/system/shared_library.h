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

 private:
  void* address_of(const char* symbol) const;

  void* handle_;
  std::string problem_;
};

}  // namespace cnnbench::system
