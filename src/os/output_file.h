#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace cnnbench::os {

// Refuses a path that an OutputFile could not write, and leaves what is there untouched.
void require_writable(const std::string& path);

// A file that is written under a temporary name and renamed by `commit`, so that the path holds
// either its old content or all of the new content. A device or a pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void append(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void refuse_because(const std::string& cause) const;

  std::string path_;
  std::string target_;     // the path with links resolved
  std::string temporary_;  // empty when writing directly
  std::FILE* file_ = nullptr;
};

void write_file(const std::string& path, std::string_view content);

}  // namespace cnnbench::os
