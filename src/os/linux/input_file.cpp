#include "os/input_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "error/error.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench::os {
namespace {

[[noreturn]] void refuse_to_read(const std::string& path) {
  const std::string cause = std::generic_category().message(errno);
  refuse("cannot read {}: {}", quote(path), cause);
}

}  // namespace

InputFile::InputFile(const std::string& path) : path_(path) {
  require_no_pipe(path);
  std::FILE* file = open_to_read(path);
  if (file == nullptr) {
    refuse_to_read(path);
  }
  handle_ = std::shared_ptr<std::FILE>(file, std::fclose);
  struct stat status = {};
  if (fstat(fileno(file), &status) != 0) {
    refuse_to_read(path);
  }
  size_ = status.st_size;
}

size_t InputFile::read(uint64_t offset, std::span<char> bytes) const {
  const int descriptor = fileno(static_cast<std::FILE*>(handle_.get()));
  size_t done = 0;
  for (ssize_t got = 1; got != 0 && done < bytes.size();) {
    got = pread(descriptor, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno != EINTR) {
      refuse_to_read(path_);
    }
    done += got > 0 ? got : 0;
  }
  return done;
}

}  // namespace cnnbench::os
