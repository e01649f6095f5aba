#pragma once

#include "analysis/speedup.h"

namespace cnnbench::report {

std::string speedup_text(const analysis::Speedup& speedup);
std::string speedup_markdown(const analysis::Speedup& speedup);

// Times are in seconds, and every row names both processors and precisions.
std::string speedup_csv(const analysis::Speedup& speedup);

}  // namespace cnnbench::report
