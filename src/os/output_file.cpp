#include "os/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::os {
namespace {

namespace fs = std::filesystem;

// A name such as /dev/stdout is a stream even if it leads to a file, because that file holds other
// output too.
bool is_stream(const std::string& path) {
  std::error_code absent;
  return fs::is_other(path, absent) || path == "/dev/stdout" || path == "/dev/stderr" ||
         path.starts_with("/dev/fd/");
}

// Follows links, also to a file that does not exist yet.
fs::path link_target(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code absent;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, absent); ++links) {
    path = path.parent_path() / fs::read_symlink(path, absent);
  }
  return path;
}

// The temporary file is beside the target. Its name is cut, so that it is valid even if the
// target's name has the maximum length.
std::string temporary_name(const fs::path& target) {
  constexpr size_t kMaxBytes = 200;
  const std::string stem = target.filename().string().substr(0, kMaxBytes);
  return target.parent_path() / fmt::format("{}.{}.tmp", stem, getpid());
}

}  // namespace

OutputFile::OutputFile(const std::string& path) : path_(path) {
  std::error_code absent;
  if (fs::is_directory(path, absent) || path.ends_with('/')) {
    refuse("cannot write {}: it names a folder", quote(path));
  }
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) {
    refuse_with_cause();
  }
  if (!is_stream(path)) {
    target_ = link_target(path);
    temporary_ = temporary_name(target_);
    std::remove(temporary_.c_str());
  }
  file_ =
      temporary_.empty() ? std::fopen(path.c_str(), "ab") : std::fopen(temporary_.c_str(), "wbx");
  if (file_ == nullptr) {
    refuse_with_cause();
  }
  if (const fs::file_status old = fs::status(target_, absent); fs::exists(old)) {
    fs::permissions(temporary_, old.permissions(), absent);
  }
}

OutputFile::~OutputFile() {
  std::fclose(file_);
  if (!temporary_.empty()) {
    std::remove(temporary_.c_str());
  }
}

void OutputFile::refuse_with_cause() const {
  const char* cause = std::strerror(errno);
  refuse("cannot write {}: {}", quote(path_), cause);
}

void OutputFile::append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) {
    refuse_with_cause();
  }
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0) {
    refuse_with_cause();
  }
  if (!temporary_.empty() &&
      (fsync(fileno(file_)) != 0 || std::rename(temporary_.c_str(), target_.c_str()) != 0)) {
    refuse_with_cause();
  }
  temporary_.clear();
}

// Opening a pipe only to close it would end its reader.
void require_writable(const std::string& path) {
  if (!is_stream(path) || access(path.c_str(), W_OK) != 0) {
    const OutputFile trial(path);
  }
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.append(content);
  file.commit();
}

}  // namespace cnnbench::os
