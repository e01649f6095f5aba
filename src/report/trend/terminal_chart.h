#pragma once

#include <string>

#include "analysis/history.h"

namespace cnnbench::report {

// Draws at least two runs in ASCII, on an axis that spans their speeds without the strays. Where a
// column stands for several runs, it shows their median.
std::string terminal_chart(const std::vector<record::Record>& runs, const analysis::SpeedFit& fit);

}  // namespace cnnbench::report
