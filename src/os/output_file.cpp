#include "os/output_file.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "error/error.h"
#include "os/file_writing.h"
#include "os/files.h"
#include "os/process.h"
#include "text/words.h"

namespace cnnbench::os {
namespace {

// The temporary file is beside the target. Its name is cut, so that it is valid even if the
// target's name has the maximum length.
std::string temporary_name(const std::string& target) {
  constexpr size_t kMaxBytes = 200;
  return fmt::format("{}{}.{}.tmp", folder_of(target), name_of(target).substr(0, kMaxBytes),
                     process_id());
}

}  // namespace

OutputFile::OutputFile(const std::string& path) : path_(path) {
  if (file_status(path).kind == FileKind::kFolder || (!path.empty() && name_of(path).empty())) {
    refuse_because("it names a folder");
  }
  if (const std::string problem = why_not_writable(path); !problem.empty()) {
    refuse_because(problem);
  }
  if (!is_stream(path)) {
    target_ = link_target(path);
    temporary_ = temporary_name(target_);
    remove_file(temporary_);
  }
  file_ = temporary_.empty() ? open_stream(path) : create_like(temporary_, target_);
  if (file_ == nullptr) {
    refuse_because(std::strerror(errno));
  }
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) {
    std::fclose(file_);
  }
  if (!temporary_.empty()) {
    remove_file(temporary_);
  }
}

void OutputFile::refuse_because(const std::string& cause) const {
  refuse("cannot write {}: {}", quote(path_), cause);
}

void OutputFile::append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) {
    refuse_because(std::strerror(errno));
  }
}

// The file is closed first, because Windows does not rename an open file.
void OutputFile::commit() {
  if (std::fflush(file_) != 0 || (!temporary_.empty() && !sync_to_disk(file_)) ||
      std::fclose(std::exchange(file_, nullptr)) != 0) {
    refuse_because(std::strerror(errno));
  }
  if (const std::string problem = temporary_.empty() ? "" : rename_file(temporary_, target_);
      !problem.empty()) {
    refuse_because(problem);
  }
  temporary_.clear();
}

// Opening a pipe only to close it would end its reader.
void require_writable(const std::string& path) {
  if (!is_stream(path) || !exists(path) || !why_not_writable(path).empty()) {
    const OutputFile trial(path);
  }
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.append(content);
  file.commit();
}

}  // namespace cnnbench::os
