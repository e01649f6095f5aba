#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "cli/generated.h"
#include "os/version.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

constexpr const char* kManEnding =
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nSuccess.\n"
    ".TP\n.B 1\nA check, validation or comparison failed, or the loss diverged.\n"
    ".TP\n.B 2\nA bad flag or file.\n"
    ".TP\n.B 3\nThe device is missing or failed.\n"
    ".TP\n.B 4\nOut of memory.\n"
    ".TP\n.BI 128+ N\nInterrupted by signal\n.IR N .\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B CNNBENCH_CACHE\nWhere the choices of engines are kept; default\n"
    ".IR \\(ti/.cache/cnnbench .\n"
    ".TP\n.B CNNBENCH_WITHOUT\n"
    "Ways to go faster that a GPU is to leave out, as one_launch,overlap.\n"
    ".TP\n.B CNNBENCH_CUDA_MAJOR\n12 or 13: the CUDA module to load.\n"
    ".TP\n.B CNNBENCH_CUDA_LIBS\n"
    "Folders to load cuDNN and cuBLAS from, in place of the module's own.\n"
    ".TP\n.B CNNBENCH_NCCL\nThe libnccl.so.2 to use for several GPUs.\n"
    ".SH SEE ALSO\nThe manual, which is installed in\n.IR share/doc/cnnbench .\n";

// A plain hyphen or apostrophe would be typeset, and could then not be pasted into a shell.
std::string roff(const std::string& text) {
  const std::map<char, const char*> escapes = {{'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}};
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    escaped += escapes.contains(letter) ? escapes.at(letter) : std::string(1, letter);
  }
  return escaped;
}

std::string man_entry(const Flag& flag) {
  const std::string value = flag.takes_value() ? "=\\fI" + flag.placeholder + "\\fR" : "";
  return fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", roff("--" + flag.name), value,
                     roff(flag.description()));
}

// A flag whose entry is the same as in the default command is only named.
std::string man_section(const Command& command, const Program& program) {
  const std::string operands = command.operands == nullptr ? "" : " " + command.operands_usage;
  std::string text = fmt::format(".SS {}\n{}\n", roff(program.name + " " + command.name + operands),
                                 roff(command.summary));
  Words as_above;
  for (const Flag& flag : command.flags) {
    if (std::ranges::count(program.commands[0].flags, man_entry(flag), man_entry) > 0) {
      as_above.push_back("\\fB" + roff("--" + flag.name) + "\\fR");
    } else {
      text += man_entry(flag);
    }
  }
  return as_above.empty() ? text : text + ".PP\nAs above:\n" + join(as_above, ",\n") + ".\n";
}

}  // namespace

std::string man_page(const Program& program) {
  std::string title = program.name;
  std::ranges::transform(title, title.begin(), [](char letter) { return std::toupper(letter); });
  std::string text = fmt::format(
      ".TH {0} 1 \"\" \"cnnbench {1}\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n{2} \\- {3}\n"
      ".SH SYNOPSIS\n.B {2}\n{4}[\\fIFLAGS\\fR]\n.SH DESCRIPTION\n{5}\n.SH OPTIONS\n",
      roff(title), roff(os::version()), roff(program.name), roff(program.commands[0].summary),
      program.subcommands().empty() ? "" : "[\\fICOMMAND\\fR]\n",
      roff("Flags are written as for tf_cnn_benchmarks: --flag=value or --flag value, and --flag "
           "or --noflag.\nHyphens may stand for underscores."));
  CommandLine unused;
  std::string section;
  for (const Flag& flag : program.commands[0].flags + group("Always taken", shared_flags(unused))) {
    text += std::exchange(section, flag.group) == flag.group ? "" : ".SS " + roff(section) + "\n";
    text += man_entry(flag);
  }
  text += program.subcommands().empty() ? "" : ".SH COMMANDS\n";
  for (const Command& command : program.subcommands()) {
    text += man_section(command, program);
  }
  text += program.examples.empty() ? "" : ".SH EXAMPLES\n";
  for (const auto& [job, arguments] : program.examples) {
    text += fmt::format(".TP\n{}\n\\fB{}\\fR\n", roff(job), roff(program.name + " " + arguments));
  }
  return text + kManEnding;
}

}  // namespace cnnbench::cli
