#pragma once

#include "micro/measure.h"
#include "text/json_text.h"

namespace cnnbench::micro {

// Returns each timed case's rates and, where no case was left out, the sums for one step.
Json figures_of(const Measurement& measurement, const Roofline& limits);

std::string figures_text(const Json& figures);

}  // namespace cnnbench::micro
