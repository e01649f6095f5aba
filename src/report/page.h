#pragma once

#include "report/summary.h"

namespace cnnbench::report {

// One HTML file that needs no other. `unreadable` names the files that were left out.
std::string page_text(const std::vector<Summary>& rows, const std::vector<std::string>& unreadable);

}  // namespace cnnbench::report
