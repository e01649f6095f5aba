#include "os/files.h"

#include <algorithm>

#include "error/error.h"
#include "os/system.h"
#include "text/words.h"

namespace cnnbench::os {

bool exists(const std::string& path) {
  return file_status(path).kind != FileKind::kMissing;
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::ranges::transform(list_folder(folder).entries, std::back_inserter(names),
                         &FolderEntry::name);
  std::ranges::sort(names);
  return names;
}

std::string joined(const std::string& folder, const std::string& name) {
  return name_of(folder).empty() ? folder + name : folder + kSystem.folder_separators[0] + name;
}

// The separator stays, because it belongs to a root such as "/" or "C:\".
std::string folder_of(const std::string& path) {
  return path.substr(0, path.find_last_of(kSystem.folder_separators) + 1);
}

std::string name_of(const std::string& path) {
  return path.substr(folder_of(path).size());
}

std::string extension_of(const std::string& path) {
  const std::string name = name_of(path);
  return lower_case(name.substr(std::min(name.rfind('.'), name.size())));
}

void require_no_pipe(const std::string& path) {
  if (file_status(path).kind == FileKind::kOther) {
    refuse("{} is a pipe or a device, and a plain file is needed", quote(path));
  }
}

}  // namespace cnnbench::os
