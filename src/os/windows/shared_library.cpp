#include "os/shared_library.h"

#include <fmt/core.h>

#include <set>

#include "os/files.h"
#include "os/host.h"
#include "os/windows/win32.h"
#include "text/words.h"

namespace cnnbench::os {
namespace {

// With a path, Windows looks for what the DLL needs in the DLL's own folder first.
HMODULE load(const std::string& name, DWORD flags = 0) {
  return folder_of(name).empty()
             ? LoadLibraryExW(widen(name).c_str(), nullptr, flags)
             : LoadLibraryExW(native_path(name).c_str(), nullptr,
                              flags == 0 ? LOAD_WITH_ALTERED_SEARCH_PATH : flags);
}

// Returns the DLLs that `name` imports, or nothing if its own file is missing. The file is mapped
// as an image, which Windows checks, and none of its code runs.
std::optional<std::vector<std::string>> imports_of(const std::string& name) {
  HMODULE module = load(name, LOAD_LIBRARY_AS_IMAGE_RESOURCE);
  if (module == nullptr) {
    return std::nullopt;
  }
  // The handle's low bits say how the file was mapped.
  const auto* image = reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(module) & ~3ULL);
  const auto* headers = reinterpret_cast<const IMAGE_NT_HEADERS64*>(
      image + reinterpret_cast<const IMAGE_DOS_HEADER*>(image)->e_lfanew);
  const DWORD table =
      headers->OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC
          ? headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress
          : 0;
  std::vector<std::string> names;
  for (const auto* entry = reinterpret_cast<const IMAGE_IMPORT_DESCRIPTOR*>(image + table);
       table != 0 && entry->Name != 0; ++entry) {
    names.emplace_back(image + entry->Name);
  }
  FreeLibrary(module);
  return names;
}

// Windows says only that some DLL is missing. This adds "A needs B, which is missing" for each.
void find_missing(const std::string& file, std::set<std::string>& seen,
                  std::vector<std::string>& found) {
  std::vector<std::string> missing;
  for (const std::string& name : imports_of(file).value_or(std::vector<std::string>())) {
    if (!seen.insert(lower_case(name)).second) {
      continue;
    }
    // A DLL beside the file is only read. Once loaded it might stay, and stand in for the other
    // CUDA module's DLL of its name.
    const std::string beside = folder_of(file) + name;
    const bool is_beside = beside != name && exists(beside);
    if (!is_beside && load(name) != nullptr) {
      continue;
    }
    if (const std::string& needed = is_beside ? beside : name; imports_of(needed)) {
      find_missing(needed, seen, found);
    } else if (is_beside) {
      found.push_back(fmt::format("{} needs {}: {}", name_of(file), name, error_text()));
    } else {
      missing.push_back(name);
    }
  }
  if (!missing.empty()) {
    found.push_back(fmt::format("{} needs {}, which {} missing", name_of(file), join(missing, ", "),
                                missing.size() == 1 ? "is" : "are"));
  }
}

bool is_of_visual_cpp(const std::string& problem) {
  const std::string text = lower_case(problem);
  return text.find("vcomp140") != std::string::npos || text.find("msvcp140") != std::string::npos ||
         text.find("vcruntime140") != std::string::npos;
}

std::string missing_imports(const std::string& name) {
  std::set<std::string> seen;
  std::vector<std::string> found;
  find_missing(name, seen, found);
  const std::string problem = join(found, "; ");
  return problem + (is_of_visual_cpp(problem)
                        ? ". Install Microsoft's Visual C++ 2015-2022 Redistributable for x64 "
                          "(vc_redist.x64.exe)"
                        : "");
}

}  // namespace

// A load that fails can leave the DLLs that it found behind, so a path's imports are checked first.
SharedLibrary::SharedLibrary(const std::string& name) : handle_(nullptr) {
  const bool is_path = !folder_of(name).empty();
  problem_ = is_path ? missing_imports(name) : "";
  handle_ = problem_.empty() ? load(name) : nullptr;
  if (handle_ != nullptr || !problem_.empty()) {
    return;
  }
  const DWORD error = GetLastError();
  problem_ = is_path ? "" : missing_imports(name);
  if (problem_.empty()) {
    problem_ = error == ERROR_MOD_NOT_FOUND ? name + " is missing"
                                            : fmt::format("{}: {}", name, error_text(error));
  }
}

std::string SharedLibrary::file_of(const char* symbol) const {
  return narrow(text_from([&](wchar_t* text, DWORD size) {
    return address_of(symbol) != nullptr
               ? GetModuleFileNameW(static_cast<HMODULE>(handle_), text, size)
               : 0;
  }));
}

void* SharedLibrary::address_of(const char* symbol) const {
  return handle_ == nullptr
             ? nullptr
             : reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

std::string module_name(const std::string& module) {
  return fmt::format("{0}\\cnnbench_{0}.dll", module);
}

std::string module_file(const std::string& module) {
  const std::string path = joined(folder_of(executable_file()), module_name(module));
  return exists(path) ? path : "";
}

std::string why_no_module(const std::string& module) {
  return module_name(module) + " is not in the program's folder";
}

// A loaded DLL stands in for any other with its file name.
std::vector<std::string> planning_stub_files(int cuda_major) {
  const std::string folder =
      fmt::format(R"({}cuda{}\planning\)", folder_of(executable_file()), cuda_major);
  return {fmt::format("{}cublasLt64_{}.dll", folder, cuda_major), folder + "nvcuda.dll"};
}

// cuDNN opens NVRTC and its own parts by name. This also takes the current folder out of the
// search.
void search_beside(const std::string& file) {
  SetDllDirectoryW(native_path(folder_of(file)).c_str());
}

std::vector<std::string> wheel_library_folders(const std::string& wheel) {
  return {joined(wheel, "bin"), joined(wheel, "bin\\x86_64")};
}

SharedLibrary load_beside(const std::string& file, const std::string& name) {
  const std::string path = folder_of(file) + name;
  return SharedLibrary(exists(path) ? path : name);
}

}  // namespace cnnbench::os
