#pragma once

#include <string>
#include <vector>

#include "record/record.h"

namespace cnnbench::record {

constexpr size_t kMaxRunFiles = 20000;

struct RunFiles {
  std::vector<Record> runs;
  std::vector<std::string> paths;       // the files that were read
  std::vector<std::string> unreadable;  // one message for each unreadable file, with its name
  size_t damaged = 0;                   // those of them that are empty or cut off
};

struct RunFile {
  std::string path;
  std::string identity;  // see os::file_identity
  bool is_expected;      // false if it only may be a log, so that it is no fault if it is none
};

// Each path is a file, or a folder that is searched for *.json, *.log, *.txt, *.out and files with
// no such ending that may be logs. A file that is named twice is listed once. Refuses a path that
// does not exist, and more than kMaxRunFiles.
std::vector<RunFile> find_run_files(const std::vector<std::string>& paths);

// A comparison reads no verdicts or `speedup` files, since one that lay beside the base would count
// as a configuration that the new side lacks.
enum class Summaries { kLeftOut, kRead };

// Refuses files that hold no run at all. That message calls them `source`.
RunFiles read_run_files(const std::vector<RunFile>& found, const std::string& source,
                        Summaries summaries);

bool holds_runs(const std::string& path);

}  // namespace cnnbench::record
