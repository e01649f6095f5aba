#pragma once

#include "report/summary.h"

// Builds the HTML report of `cnnbench report --html`.
namespace cnnbench::report {

// Returns a self-contained HTML file. `unreadable` names the files that were left out.
std::string page_text(const std::vector<Summary>& rows, const std::vector<std::string>& unreadable);

}  // namespace cnnbench::report
