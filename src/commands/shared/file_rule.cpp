#include "commands/shared/file_rule.h"

#include <algorithm>
#include <map>

#include "commands/shared/output.h"
#include "data/streamed/folder_source.h"
#include "error/error.h"
#include "harness/checkpoint/train_dir.h"
#include "os/files.h"
#include "os/text_file.h"
#include "record/record_json.h"
#include "record/run_files.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

// The outputs, by the identities that their files had at the start. Writing a file gives it
// another.
std::map<std::string, NamedPath> writer_of;
// The identities of the paths under which runs are read, and how they are read.
std::vector<std::string> run_sources;
bool has_folder_of_runs = false;
record::Summaries summaries = record::Summaries::kLeftOut;

// A pattern also matches damaged files. Only the command's own earlier table is surely none of
// them.
bool is_like_an_operand(const std::string& path, const cli::CommandLine& line) {
  const auto is_alike = [&](const std::string& operand) {
    return os::folder_of(operand) == os::folder_of(path) &&
           os::extension_of(operand) == os::extension_of(path);
  };
  if (os::file_status(path).kind != os::FileKind::kFile || os::extension_of(path).empty() ||
      std::ranges::none_of(*line.command->operands, is_alike)) {
    return false;
  }
  const std::string text = read_text_file(path, record::kMaxRecordBytes);
  return !text.empty() && text.find("\"configurations\":") == std::string::npos;
}

}  // namespace

void apply_file_rule(const cli::CommandLine& line) {
  writer_of.clear();
  summaries =
      line.command->name == "report" ? record::Summaries::kRead : record::Summaries::kLeftOut;
  for (const auto& [name, path] : line.outputs) {
    const std::string identity = path == "-" ? path : os::file_identity(path);
    if (const auto [first, is_new] = writer_of.emplace(identity, NamedPath{name, path});
        !is_new && !identity.empty()) {
      refuse("{} and {} both name {}", first->second.name, name, quote(path));
    }
  }
  for (const auto& [name, path] : line.outputs) {
    if (const bool is_image = is_image_file(path); is_image || is_checkpoint_file(path)) {
      refuse("{} would replace {}, which is {}", name, quote(path),
             is_image ? "an image" : "the name of a checkpoint");
    }
  }
  // In `report --json runs/*.json`, the first input becomes the flag's value.
  for (const auto& [name, path] : line.outputs_among_operands) {
    if (record::holds_runs(path) || is_like_an_operand(path, line)) {
      refuse(
          "{0} would replace {1}, which looks like an input: give {0}=FILE, or {0}=- to print it",
          name, quote(path));
    }
  }
  for (const NamedPath& output : line.command->operands != nullptr ? line.outputs : NamedPaths()) {
    const std::string extension = os::extension_of(output.path);
    if (output.name != "--json" && (extension == ".json" || extension == ".log")) {
      refuse("{0} would write to {1}: give {0}=FILE, or {0}=- to print it", output.name,
             quote(output.path));
    }
  }
  for (const auto& [name, path] : line.inputs) {
    if (name != "--data_dir" && name != "--train_dir") {
      run_sources.push_back(os::file_identity(path));
      has_folder_of_runs |= os::file_status(path).kind == os::FileKind::kFolder;
    }
    const auto writer = os::file_status(path).kind == os::FileKind::kFile
                            ? writer_of.find(os::file_identity(path))
                            : writer_of.end();
    if (writer != writer_of.end()) {
      refuse("{} and {} both name {}, so writing would replace it", name, writer->second.name,
             quote(path));
    }
  }
}

void require_kept(const std::string& file, const std::string& identity, const std::string& what) {
  if (const auto writer = writer_of.extract(identity)) {
    refuse("{} would replace {}, one of {}", writer.mapped().name, quote(file), what);
  }
}

void require_kept(const std::vector<std::string>& files, const std::string& what) {
  for (const std::string& file : files) {
    require_kept(file, os::file_identity(file), what);
  }
}

bool reads_folder_of_runs() {
  return has_folder_of_runs;
}

bool may_replace(const std::string& output) {
  const bool is_free = std::ranges::any_of(
      writer_of, [&](const auto& entry) { return entry.second.path == output; });
  if (output == "-" || !os::exists(output)) {
    return is_free;
  }
  const std::string folder = os::file_identity(os::joined(os::folder_of(output), "."));
  const auto holds = [&](const std::string& input) {
    return folder == input || folder.starts_with(input + "/") || folder.starts_with(input + "\\");
  };
  return is_free &&
         (std::ranges::none_of(run_sources, holds) || !record::holds_runs(output, summaries));
}

}  // namespace cnnbench::commands
