#pragma once

#include <string>

#include "cli/flags.h"

namespace cnnbench::cli {

Flag json_flag();

// Refuses two of these flags that name one file.
void require_distinct_paths(const Arguments& arguments, const std::vector<const char*>& flags);

// Where a command's text and JSON go. With --json=- the text moves to standard error.
class Output {
 public:
  // Refuses a --json path that cannot be written.
  explicit Output(const Arguments& arguments);

  // Flushed at once, so that a pipe sees each line as it is measured.
  void print(const std::string& text) const;

  // Does nothing without --json.
  void write_json(const std::string& json) const;

 private:
  std::string json_path_;
};

}  // namespace cnnbench::cli
