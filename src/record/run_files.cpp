#include "record/run_files.h"

#include <algorithm>
#include <set>

#include "error/error.h"
#include "os/files.h"
#include "os/text_file.h"
#include "record/record_json.h"
#include "record/run_log.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

std::string extension_of(const std::string& path) {
  const std::string name = os::name_of(path);
  return lower_case(name.substr(std::min(name.rfind('.'), name.size())));
}

// Hidden entries and links to folders are passed over.
std::vector<std::string> files_in(const std::string& top) {
  const std::set<std::string> extensions = {".json", ".log", ".txt", ".out"};
  std::vector<std::string> files;
  for (std::vector folders = {top}; !folders.empty();) {
    const std::string folder = folders.back();
    folders.pop_back();
    const os::FolderListing listing = os::list_folder(folder);
    if (!listing.problem.empty()) {
      refuse("cannot read all of {}: {}", quote(top), listing.problem);
    }
    for (const auto& [name, kind, is_link] : listing.entries) {
      if (name.starts_with('.')) {
        continue;
      }
      if (kind == os::FileKind::kFolder && !is_link) {
        folders.push_back(os::joined(folder, name));
      } else if (kind == os::FileKind::kFile && extensions.contains(extension_of(name))) {
        files.push_back(os::joined(folder, name));
      }
    }
    if (files.size() > kMaxRunFiles) {
      refuse("{} holds more than {} files", quote(top), with_commas(kMaxRunFiles));
    }
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> distinct_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    const auto [kind, problem] = os::file_status(path);
    if (kind == os::FileKind::kMissing) {
      refuse("cannot read {}: {}", quote(path), problem);
    }
    for (const std::string& file :
         kind == os::FileKind::kFolder ? files_in(path) : std::vector{path}) {
      if (const std::string identity = os::file_identity(file);
          identity.empty() || seen.insert(identity).second) {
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
