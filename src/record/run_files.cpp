#include "record/run_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "error/error.h"
#include "os/text_file.h"
#include "record/record_json.h"
#include "record/run_log.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) {
  return lower_case(path.extension().string());
}

std::vector<std::string> files_in(const std::string& folder) {
  const std::set<std::string> extensions = {".json", ".log", ".txt", ".out"};
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code dangling;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(dangling) &&
               extensions.contains(extension_of(entry->path()))) {
      files.push_back(entry->path().string());
    }
    if (files.size() > kMaxRunFiles) {
      refuse("{} holds more than {} files", quote(folder), with_commas(kMaxRunFiles));
    }
  }
  if (error) {
    refuse("cannot read all of {}: {}", quote(folder), error.message());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> distinct_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) {
      refuse("cannot read {}: {}", quote(path), error.message());
    }
    for (const std::string& file : fs::is_directory(status) ? files_in(path) : std::vector{path}) {
      const fs::path full = fs::canonical(file, error);
      if (error || seen.insert(full).second) {
        files.push_back(file);
      }
    }
  }
  return files;
}

std::vector<Record> runs_in(const std::string& path) {
  const std::string text = read_text_file(path, kMaxRecordBytes);
  const size_t start = text.find_first_not_of(" \t\r\n");
  try {
    if (start == std::string::npos) {
      refuse("the file is empty");
    }
    const bool is_json = text[start] == '{' || extension_of(path) == ".json";
    return is_json ? std::vector{parse_record(text)} : parse_run_log(text);
  } catch (const Error& error) {
    refuse("{}: {}", quote(path), error.what());
  }
}

}  // namespace

RunFiles read_run_files(const std::vector<std::string>& paths) {
  RunFiles files;
  for (const std::string& path : distinct_files(paths)) {
    try {
      std::vector<Record> runs = runs_in(path);
      std::ranges::move(runs, std::back_inserter(files.runs));
      files.paths.push_back(path);
    } catch (const Error& error) {
      files.unreadable.emplace_back(error.what());
    }
  }
  if (files.runs.empty() && files.unreadable.empty()) {
    refuse("{} holds no record (*.json) or log (*.log, *.txt, *.out)", quote(join(paths, " ")));
  }
  if (files.runs.empty()) {
    refuse("{}", join(files.unreadable, "\n"));
  }
  return files;
}

}  // namespace cnnbench::record
