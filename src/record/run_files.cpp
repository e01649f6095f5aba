#include "record/run_files.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "error/error.h"
#include "os/files.h"
#include "os/text_file.h"
#include "record/benchmark_log_dir.h"
#include "record/facets.h"
#include "record/record_json.h"
#include "record/run_log.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

bool is_named_as_run(const std::string& path) {
  static const std::set<std::string> kExtensions = {".json", ".log", ".txt", ".out"};
  return kExtensions.contains(os::extension_of(path));
}

// Logs are also saved as "1", "resnet50_v1.5", "run.log.2" or "job.o4711".
bool may_be_log(const std::string& path) {
  const std::string extension = os::extension_of(path);
  static const std::set<std::string> kExtensions = {"", ".err", ".output", ".stderr", ".stdout"};
  return kExtensions.contains(extension) ||
         extension.find_first_of("0123456789") != std::string::npos;
}

// Hidden entries and links to folders are passed over.
std::vector<std::string> files_in(const std::string& top) {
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
      } else if ((kind == os::FileKind::kFile && may_be_log(name)) ||
                 ((kind == os::FileKind::kFile || kind == os::FileKind::kMissing) &&
                  is_named_as_run(name))) {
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

bool is_log_dir_file(const std::string& path) {
  const std::string name = os::name_of(path);
  return name == kRunInfoFile ||
         (name == kMetricFile && os::exists(os::folder_of(path) + kRunInfoFile));
}

StoredRuns runs_in(const std::string& path, Summaries summaries) {
  const auto beside = [&](const char* name) {
    const std::string file = os::folder_of(path) + name;
    return os::exists(file) ? read_text_file(file, kMaxRecordBytes) : "";
  };
  const std::string text = read_text_file(path, kMaxRecordBytes);
  const size_t start = text.find_first_not_of(" \t\r\n");
  try {
    if (start == std::string::npos) {
      refuse("the file is empty");
    }
    if (text[start] == '{' && is_log_dir_file(path)) {
      return {{parse_benchmark_log_dir(beside(kRunInfoFile), beside(kMetricFile))}};
    }
    const bool is_json = text[start] == '{' || os::extension_of(path) == ".json";
    if (!is_json) {
      return {parse_run_log(text)};
    }
    const Json json = parse_json(text);
    if (json.contains("format") &&
        (json.contains("configurations") ||
         (summaries == Summaries::kLeftOut &&
          (json.contains("checks") || json.contains("baseline_runs"))))) {
      throw NotARun("this is a summary, and not the record of a run");
    }
    return stored_runs(json);
  } catch (const NotARun& error) {
    throw NotARun(quote(path) + ": " + error.what());
  } catch (const Error& error) {
    refuse("{}: {}", quote(path), error.what());
  }
}

// One run may have left a record, its printed output and the files of --benchmark_log_dir. They
// agree in the total's two decimals, and the fullest of them is kept.
std::vector<Record> without_copies(const std::array<std::vector<Record>*, 3>& fullest_first) {
  std::vector<Record> kept;
  std::map<std::string, int> counts;
  for (std::vector<Record>* runs : fullest_first) {
    std::map<std::string, int> own_counts;
    for (Record& run : *runs) {
      const std::string key =
          fmt::format("{:.2f} {} {} {}", run.images_per_sec, run.config.batch_size,
                      run.config.model, run.environment.cnnbench);
      if (run.images_per_sec == 0 || ++own_counts[key] > counts[key]) {
        ++counts[key];
        kept.push_back(std::move(run));
      }
    }
  }
  return kept;
}

}  // namespace

std::vector<RunFile> find_run_files(const std::vector<std::string>& paths) {
  std::vector<RunFile> files;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    const auto [kind, problem] = os::file_status(path);
    if (kind == os::FileKind::kMissing) {
      refuse("cannot read {}: {}", quote(path), problem);
    }
    const bool is_folder = kind == os::FileKind::kFolder;
    for (const std::string& file : is_folder ? files_in(path) : std::vector{path}) {
      const std::string identity = os::file_identity(file);
      if (identity.empty() || seen.insert(identity).second) {
        files.push_back({file, identity, !is_folder || is_named_as_run(file)});
      }
    }
  }
  return files;
}

RunFiles read_run_files(const std::vector<RunFile>& found, const std::string& source,
                        Summaries summaries, Status if_all_unreadable) {
  RunFiles files;
  std::vector<Record> records;
  std::vector<Record> logs;
  std::vector<Record> log_dirs;
  std::set<std::string> read_log_dirs;
  for (const RunFile& file : found) {
    try {
      const bool is_of_log_dir = is_log_dir_file(file.path);
      if (!is_of_log_dir || read_log_dirs.insert(os::folder_of(file.path)).second) {
        StoredRuns stored = runs_in(file.path, summaries);
        std::ranges::move(stored.verdicts, std::back_inserter(files.verdicts));
        for (Record& run : stored.runs) {
          (is_of_log_dir ? log_dirs : (run.from_log ? logs : records)).push_back(std::move(run));
        }
      }
      files.read.push_back(file);
      if (is_of_log_dir) {
        for (const char* name : {kRunInfoFile, kMetricFile}) {
          const std::string path = os::folder_of(file.path) + name;
          files.read.push_back({path, os::file_identity(path), true});
        }
      }
    } catch (const NotARun& error) {
      files.without_runs.emplace_back(error.what());
    } catch (const Error& error) {
      if (file.is_expected) {
        files.unreadable.emplace_back(error.what());
      }
    }
  }
  files.runs = without_copies({&records, &logs, &log_dirs});
  tell_models_apart(files.runs);
  if (!files.runs.empty() || !files.verdicts.empty()) {
    return files;
  }
  const Status status = files.unreadable.empty() ? Status::kBadInput : if_all_unreadable;
  std::ranges::copy(files.without_runs, std::back_inserter(files.unreadable));
  if (files.unreadable.empty()) {
    refuse("{} holds no record (*.json) or log (*.log, *.txt, *.out)", quote(source));
  }
  fail(status, "{}", join(files.unreadable, "\n"));
}

bool holds_runs(const std::string& path, Summaries summaries) {
  try {
    const StoredRuns stored =
        os::file_status(path).kind == os::FileKind::kFile ? runs_in(path, summaries) : StoredRuns{};
    return !stored.runs.empty() || !stored.verdicts.empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace cnnbench::record
