#include "cli/output.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "error/error.h"
#include "system/output_file.h"
#include "text/words.h"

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

void require_distinct_paths(const Arguments& arguments, const std::vector<const char*>& flags) {
  std::map<std::filesystem::path, std::string> flag_of_path;
  for (const char* flag : flags) {
    const std::string path = arguments.text(flag).value_or("");
    std::error_code unreadable;
    const auto full =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, unreadable), unreadable);
    if (!path.empty() && !full.empty() && !flag_of_path.emplace(full, flag).second) {
      refuse("--{} and --{} both name {}", flag_of_path[full], flag, quote(path));
    }
  }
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
