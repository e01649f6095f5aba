#pragma once

#include "cli/command_line.h"

// Declares the texts that are generated from the flag definitions.
namespace cnnbench::cli {

std::string help_text(const Program& program, const Command& command, Help help);

// --generate prints these texts, and an installation holds them as files.
std::string man_page(const Program& program);
std::string bash_completion(const Program& program);
std::string zsh_completion(const Program& program);
std::string fish_completion(const Program& program);
std::string powershell_completion(const Program& program);

}  // namespace cnnbench::cli
