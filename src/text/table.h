#pragma once

#include <string>
#include <vector>

namespace cnnbench {

struct Table {
  std::string alignment;  // 'l' or 'r' for each column
  std::vector<std::vector<std::string>> rows;
};

// Columns padded with spaces, one line a row.
std::string aligned_text(const Table& table);

}  // namespace cnnbench
