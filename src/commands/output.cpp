#include "commands/output.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "os/files.h"
#include "os/output_file.h"
#include "os/terminal.h"
#include "text/words.h"

namespace cnnbench::commands {

Flag json_flag(NamedPath& target) {
  return output_flag("json", target, "write the result as JSON");
}

void require_writable(const NamedPath& output) {
  if (!output.path.empty() && output.path != "-") {
    os::require_writable(output.path);
  }
}

void require_distinct_paths(const NamedPaths& inputs, const NamedPaths& outputs) {
  std::map<std::string, std::string> name_of_file;
  for (const auto& [name, path] : inputs) {
    name_of_file.emplace(os::file_identity(path), name);
  }
  for (const auto& [name, path] : outputs) {
    const auto [first, is_new] = name_of_file.emplace(os::file_identity(path), name);
    if (!is_new && !first->first.empty()) {
      refuse("{} and {} both name {}", first->second, name, quote(path));
    }
  }
}

void require_table_paths(const NamedPaths& inputs, const NamedPaths& tables, const NamedPath& json,
                         bool (*looks_like_input)(const std::string& path)) {
  NamedPaths outputs = tables;
  outputs.push_back(json);
  require_distinct_paths(inputs, outputs);
  for (const auto& [name, path] : tables) {
    if (looks_like_input(path)) {
      refuse("{0} would write to {1}: give {0}=FILE, or {0}=- to print it", name, quote(path));
    }
  }
  std::ranges::for_each(outputs, require_writable);
}

void print_to(std::FILE* stream, const std::string& text) {
  if (!os::write_text(stream, text)) {
    refuse("cannot write the output: {}", std::strerror(errno));
  }
}

void print_message(const std::string& message) {
  os::write_text(stderr, "cnnbench: " + message + "\n");
}

void write_output(const NamedPath& output, const std::string& text) {
  if (output.path == "-") {
    print_to(stdout, text);
  } else if (!output.path.empty()) {
    os::write_file(output.path, text);
  }
}

void Output::deliver(const report::Printout& printout) const {
  print(printout.text);
  write_json(json_text(printout.json));
}

Flags verdict_output_flags(VerdictPaths& paths) {
  const Flag junit = path_flag("junit", paths.junit, "FILE", "write the checks as JUnit XML");
  return group("Output", {json_flag(paths.json), junit});
}

void require_verdict_paths(const NamedPaths& inputs, const VerdictPaths& paths) {
  require_writable(paths.json);
  require_writable(paths.junit);
  require_distinct_paths(inputs, {paths.json, paths.junit});
}

int deliver_verdict(const report::Findings& findings, const VerdictPaths& paths) {
  print_to(text_stream(paths.json), findings_text(findings));
  write_output(paths.json, findings_json_text(findings));
  write_output(paths.junit, findings_junit_text(findings));
  return findings.exit_status();
}

}  // namespace cnnbench::commands
