#pragma once

#include "cli/command_line.h"

// No output may replace an input, another output, a checkpoint or an image, whatever links or
// spellings lead to the file. The flags' own definitions say what is read and written, so the rule
// holds for every command.
namespace cnnbench::commands {

// Checks the paths on the command line, and remembers its outputs for require_kept.
void apply_file_rule(const cli::CommandLine& line);

// A command calls this with the files that it finds in a folder. `what` describes them.
void require_kept(const std::vector<std::string>& files, const std::string& what);
void require_kept(const std::string& file, const std::string& identity, const std::string& what);

// Whether the command reads runs that its line does not name one by one.
bool reads_folder_of_runs();

// Whether an output is surely no input, even if the command has failed before it looked into its
// folders.
bool may_replace(const std::string& output);

}  // namespace cnnbench::commands
