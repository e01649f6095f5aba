#include "os/file_writing.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "os/files.h"

namespace cnnbench::os {

// A name such as /dev/stdout is a stream even if it leads to a file, because that file holds other
// output too.
bool is_stream(const std::string& path) {
  return file_status(path).kind == FileKind::kOther || path == "/dev/stdout" ||
         path == "/dev/stderr" || path.starts_with("/dev/fd/");
}

std::string why_not_writable(const std::string& path) {
  return access(path.c_str(), W_OK) == 0 || errno == ENOENT ? "" : std::strerror(errno);
}

// The last link may lead to a file that does not exist yet.
std::string link_target(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::filesystem::path target = path;
  std::error_code absent;
  for (int links = 0; links < kMaxLinks && is_symlink(symlink_status(target, absent)); ++links) {
    target = target.parent_path() / read_symlink(target, absent);
  }
  return target;
}

std::FILE* open_stream(const std::string& path) {
  return std::fopen(path.c_str(), "ab");
}

std::FILE* create_like(const std::string& path, const std::string& original) {
  std::FILE* file = std::fopen(path.c_str(), "wbx");
  if (std::error_code absent; file != nullptr && exists(original)) {
    std::filesystem::permissions(path, std::filesystem::status(original, absent).permissions(),
                                 absent);
  }
  return file;
}

bool sync_to_disk(std::FILE* file) {
  return fsync(fileno(file)) == 0;
}

}  // namespace cnnbench::os
