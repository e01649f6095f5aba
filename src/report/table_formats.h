#pragma once

#include <string>

#include "text/table.h"
#include "text/words.h"

// Formats a table whose first row is its heading as Markdown. Markup in a cell is escaped.
namespace cnnbench::report {

std::string markdown_text(const Table& table);

// Formats CSV by RFC 4180. A cell that a spreadsheet would run as a formula gets an apostrophe in
// front.
std::string csv_text(const Table& table);

// Like aligned_text, but every cell is first made printable.
std::string terminal_text(Table table);

std::string markdown_escaped(const std::string& text);

}  // namespace cnnbench::report
