#pragma once

#include <string>

#include "text/table.h"

// A table whose first row is its heading, for other programs. Every cell stays text.
namespace cnnbench::report {

std::string markdown_text(const Table& table);

// RFC 4180. A cell that a spreadsheet would run as a formula gets an apostrophe in front.
std::string csv_text(const Table& table);

// For a terminal: as aligned_text, with every cell made printable.
std::string terminal_text(Table table);

// Control characters become spaces, so that a name can neither break a line nor drive a terminal.
std::string printable(std::string text);

std::string markdown_escaped(const std::string& text);

}  // namespace cnnbench::report
