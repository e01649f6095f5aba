#include "system/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::system {
namespace {

namespace fs = std::filesystem;

bool is_stream(const std::string& path) {
  std::error_code absent;
  return fs::is_other(path, absent);
}

}  // namespace

OutputFile::OutputFile(const std::string& path) : path_(path) {
  std::error_code absent;
  if (fs::is_directory(path, absent) || path.ends_with('/')) {
    refuse("cannot write {}: it names a folder", quote(path));
  }
  const bool exists = fs::exists(path, absent);
  if (exists && access(path.c_str(), W_OK) != 0) {
    refuse_with_cause();
  }
  if (!is_stream(path)) {
    target_ = exists ? fs::canonical(path, absent).string() : path;
    temporary_ = fmt::format("{}.{}.tmp", target_, getpid());
    std::remove(temporary_.c_str());
  }
  file_ =
      temporary_.empty() ? std::fopen(path.c_str(), "wb") : std::fopen(temporary_.c_str(), "wbx");
  if (file_ == nullptr) {
    refuse_with_cause();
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
  if (!is_stream(path)) {
    const OutputFile trial(path);
  }
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.append(content);
  file.commit();
}

}  // namespace cnnbench::system
