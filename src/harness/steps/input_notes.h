#pragma once

#include <string>
#include <vector>

#include "data/streamed/pipeline.h"
#include "record/record.h"

namespace cnnbench {

// What streaming cost during a run's timed steps.
struct InputCost {
  double timed_seconds = 0;
  int64_t timed_images = 0;
  double wait_seconds = 0;
  PipelineWork work;
};

// Returns notes on what limits the input and what would keep up, or none if it cost the run little.
std::vector<std::string> input_notes(const InputCost& cost, const record::Record& run);

}  // namespace cnnbench
