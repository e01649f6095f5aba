#include "os/input_file.h"

#include <fcntl.h>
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
  require_no_pipe(path);
  refuse("cannot read {}: {}", quote(path), cause);
}

}  // namespace

InputFile::InputFile(const std::string& path) : path_(path) {
  // Opening does not wait for a pipe's writer, so the kind can be asked of the open file. That
  // saves a lookup of the path for each image.
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  std::FILE* file = descriptor < 0 ? nullptr : fdopen(descriptor, "rb");
  if (file == nullptr) {
    refuse_to_read(path);
  }
  handle_ = std::shared_ptr<std::FILE>(file, std::fclose);
  struct stat status = {};
  if (fstat(fileno(file), &status) != 0) {
    refuse_to_read(path);
  }
  if (!S_ISREG(status.st_mode)) {
    require_no_pipe(path);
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
