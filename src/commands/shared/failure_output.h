#pragma once

#include "cli/command_line.h"
#include "error/error.h"
#include "record/record.h"

// Once its command line is accepted, a command that fails writes that failure to --json, --junit
// and --prometheus, and over an earlier table or page. So an earlier result never stands under
// those names.
namespace cnnbench::commands {

// Call this after apply_file_rule.
void expect_outputs(const cli::CommandLine& line);

// A process that is killed writes nothing, so this replaces an earlier --json and --junit before
// the work starts. expect_outputs calls it, unless the command reads a folder of runs. Such a
// command calls it after require_kept.
void mark_unfinished();

// Says what is known so far of the run that may fail.
void describe_failure(const record::Record& run);

// Says which machine that is, before anything else is known.
void label_failure(const std::string& label);

// An output that cannot be written is passed over, since the error itself matters more.
void write_failure(const Error& error);

}  // namespace cnnbench::commands
