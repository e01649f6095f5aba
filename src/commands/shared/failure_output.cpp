#include "commands/shared/failure_output.h"

#include <ctime>

#include "commands/shared/file_rule.h"
#include "commands/shared/output.h"
#include "os/files.h"
#include "os/input_file.h"
#include "record/environment.h"
#include "record/record_json.h"
#include "record/without_paths.h"
#include "report/findings.h"
#include "report/table_formats.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

cli::CommandLine accepted_line;
record::Record failing_run{.config = {.model = record::kUnknownModel}, .device = {"device"}};

std::string failure_text(const std::string& flag, const Error& error) {
  const std::string& command = accepted_line.command->name;
  record::Record run = failing_run;
  run.environment = record::this_environment(run.environment.label);
  const std::string message =
      run.environment.label.empty() ? error.what() : record::without_paths(error.what());
  run.failure = {static_cast<int>(error.status()), message};
  const report::Findings findings{
      .command = command.empty() ? "baseline" : command,
      .checks = {{"start", report::Outcome::kFail, message, error.status()}},
      .environment = run.environment};
  if (flag != "--json") {
    return flag == "--junit" ? findings_junit_text(findings)
                             : findings_prometheus_text(findings, std::time(nullptr));
  }
  if (command == "validate" || command == "doctor") {
    return findings_json_text(findings);
  }
  Json json = record::as_json(run);
  if (command == "compare" || command == "trend") {
    json["verdict"] = "failed";
  } else if (command == "check" || command == "speedup") {
    json["verdict"] = "fail";
  }
  return json_text(json);
}

// Returns what stands in place of an earlier table or page, or "" for any other output.
std::string failed_table(const std::string& flag, const Error& error) {
  const std::string message = printable("FAIL: " + record::without_paths(error.what()));
  if (flag == "--csv" || flag == "--machines_csv") {
    return report::csv_text({"ll", {{"verdict", "cause"}, {"fail", message}}});
  }
  if (flag == "--html" || flag == "--svg") {
    return fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%\"><text y=\"20\">{}</text></svg>\n",
        report::xml_escaped(message));
  }
  return flag == "--markdown" ? report::markdown_escaped(message) + "\n" : "";
}

bool is_file(const std::string& path) {
  return path != "-" && os::file_status(path).kind == os::FileKind::kFile;
}

// A file that does not start as the failure does is of another kind, such as an ONNX model's
// weights.
bool is_of_other_kind(const std::string& path, const std::string& failure_start) {
  std::string start = failure_start;
  if (is_file(path)) {
    os::InputFile(path).read(0, start);
  }
  return start != failure_start;
}

}  // namespace

// The JSON of `models` may be a model file that the user has edited since.
void expect_outputs(const cli::CommandLine& line) {
  if (line.command->name != "models") {
    accepted_line = line;
  }
  if (!reads_folder_of_runs()) {
    mark_unfinished();
  }
}

// Shards and weights may not be known yet, so a file must begin exactly as our results do.
// Prometheus is left alone, since it would raise an alert during every run.
void mark_unfinished() {
  constexpr size_t kSignatureBytes = 5;
  for (const NamedPath& output : accepted_line.outputs) {
    if ((output.name == "--json" || output.name == "--junit") && is_file(output.path)) {
      const std::string text =
          failure_text(output.name, Error(Status::kFailed, "the command has not finished"));
      if (!is_of_other_kind(output.path, text.substr(0, kSignatureBytes))) {
        write_output(output, text);
      }
    }
  }
}

void describe_failure(const record::Record& run) {
  failing_run = run;
}

void label_failure(const std::string& label) {
  failing_run.environment.label = label;
}

void write_failure(const Error& error) {
  for (const NamedPath& output : std::exchange(accepted_line.outputs, {})) {
    try {
      if (!may_replace(output.path)) {
        continue;
      }
      if (output.name == "--json" || output.name == "--junit" || output.name == "--prometheus") {
        if (const std::string text = failure_text(output.name, error);
            !is_of_other_kind(output.path, text.substr(0, 1))) {
          write_output(output, text);
        }
      } else if (const std::string text = failed_table(output.name, error);
                 !text.empty() && is_file(output.path)) {
        write_output(output, text);
      }
    } catch (const std::exception&) {
      continue;
    }
  }
}

}  // namespace cnnbench::commands
