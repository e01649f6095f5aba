#include "report/table_formats.h"

#include <algorithm>
#include <cctype>

#include "text/words.h"

namespace cnnbench::report {
namespace {

bool could_be_formula(const std::string& cell) {
  const size_t start = cell.find_first_not_of(" \t\r\n");
  if (start == std::string::npos) {
    return false;
  }
  const bool is_number = cell.find_first_not_of("0123456789.%", start + 1) == std::string::npos;
  const char first = cell[start];
  return first == '=' || first == '@' || ((first == '+' || first == '-') && !is_number);
}

std::string csv_cell(std::string cell) {
  cell.insert(0, could_be_formula(cell) ? "'" : "");
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) {
    return cell;
  }
  return '"' + join(split(cell, '"'), "\"\"") + '"';
}

template <class Convert>
std::string joined_cells(std::vector<std::string> row, size_t columns, const char* separator,
                         const Convert& convert) {
  row.resize(columns);
  std::ranges::transform(row, row.begin(), convert);
  return join(row, separator);
}

}  // namespace

// An underscore inside a word needs no escape. "://" does, or a URL would become a link.
std::string markdown_escaped(const std::string& text) {
  const std::string plain = printable(text);
  const auto is_letter = [&](size_t at) {
    return at < plain.size() && std::isalnum(static_cast<unsigned char>(plain[at])) != 0;
  };
  std::string escaped;
  for (size_t i = 0; i < plain.size(); ++i) {
    const char letter = plain[i];
    if (letter == '<' || letter == '>' || letter == '&') {
      escaped += letter == '<' ? "&lt;" : (letter == '>' ? "&gt;" : "&amp;");
      continue;
    }
    const bool special = std::string_view("\\`*[]|~$").find(letter) != std::string_view::npos ||
                         (letter == '_' && !(is_letter(i - 1) && is_letter(i + 1))) ||
                         plain.compare(i, 3, "://") == 0;
    escaped += special ? std::string{'\\', letter} : std::string{letter};
  }
  return escaped;
}

std::string markdown_text(const Table& table) {
  std::string text;
  for (const auto& row : table.rows) {
    const bool is_heading = text.empty();
    text += "| " + joined_cells(row, table.alignment.size(), " | ", markdown_escaped) + " |\n";
    if (is_heading) {
      for (const char side : table.alignment) {
        text += side == 'l' ? "| --- " : "| ---: ";
      }
      text += "|\n";
    }
  }
  return text;
}

std::string csv_text(const Table& table) {
  std::string text;
  for (const auto& row : table.rows) {
    text += joined_cells(row, table.alignment.size(), ",", csv_cell) + "\r\n";
  }
  return text;
}

std::string terminal_text(Table table) {
  for (auto& row : table.rows) {
    std::ranges::transform(row, row.begin(), printable);
  }
  return aligned_text(table);
}

}  // namespace cnnbench::report
