#pragma once

#include "record/speedup.h"

namespace cnnbench::report {

std::string speedup_text(const record::Speedup& speedup);
std::string speedup_markdown(const record::Speedup& speedup);

// Times are in seconds, and every row names both processors and precisions.
std::string speedup_csv(const record::Speedup& speedup);

}  // namespace cnnbench::report
