#pragma once

#include <string>
#include <vector>

#include "error/error.h"
#include "record/stored_runs.h"

namespace cnnbench::record {

constexpr size_t kMaxRunFiles = 20000;

struct RunFile {
  std::string path;
  std::string identity;  // see os::file_identity
  bool is_expected;      // false if it only may be a log, so that it is no fault if it is none
};

struct RunFiles {
  std::vector<Record> runs;
  std::vector<MachineVerdict> verdicts;
  std::vector<RunFile> read;
  std::vector<std::string> unreadable;    // one message for each unreadable file, with its name
  std::vector<std::string> without_runs;  // and one for each sound file that holds no run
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
                        Summaries summaries, Status if_all_unreadable = Status::kBadInput);

bool holds_runs(const std::string& path, Summaries summaries = Summaries::kRead);

}  // namespace cnnbench::record
