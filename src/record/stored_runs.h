#pragma once

#include "record/record.h"
#include "text/json_text.h"

namespace cnnbench::record {

// Returns the runs in any JSON file that we write with one: a record, both sides of a `speedup`
// file without their pre-training, or the timed model of each device in a verdict.
std::vector<Record> stored_runs(const Json& json);

}  // namespace cnnbench::record
