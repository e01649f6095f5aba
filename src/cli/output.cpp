#include "cli/output.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "error/error.h"
#include "system/output_file.h"

namespace cnnbench::cli {
namespace {

void put(std::FILE* stream, const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    refuse("cannot write the output: {}", std::strerror(errno));
  }
}

}  // namespace

Flag json_flag() {
  return text_flag("json", "FILE", "write the result as JSON; - is standard output");
}

Output::Output(const Arguments& arguments) : json_path_(arguments.text("json").value_or("")) {
  if (!json_path_.empty() && json_path_ != "-") {
    system::require_writable(json_path_);
  }
}

void Output::print(const std::string& text) const {
  put(json_path_ == "-" ? stderr : stdout, text);
}

void Output::write_json(const std::string& json) const {
  if (json_path_ == "-") {
    put(stdout, json);
  } else if (!json_path_.empty()) {
    system::write_file(json_path_, json);
  }
}

}  // namespace cnnbench::cli
