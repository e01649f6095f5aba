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
};

// Each path is a record, a log, or a folder that is searched for *.json, *.log, *.txt and *.out.
// A file that is named twice is read once. Refuses a path that does not exist, more than
// kMaxRunFiles, and paths that hold no run at all.
RunFiles read_run_files(const std::vector<std::string>& paths);

}  // namespace cnnbench::record
