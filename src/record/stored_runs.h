#pragma once

#include <nlohmann/json_fwd.hpp>

#include "record/record.h"

namespace cnnbench::record {

struct Judgement {
  std::string verdict;  // pass, fail or incomplete
  std::string cause;    // why it did not pass, or else its first warning
  std::string checks;   // the names of the checks that failed, or else of those that warned
  bool quick = false;
};

// What `validate` or `doctor` said of one device of a machine that has a name.
struct MachineVerdict {
  Device device;
  Environment environment;
  Judgement judgement;
  std::optional<double> temperature_c{};
};

struct StoredRuns {
  std::vector<Record> runs{};
  std::vector<MachineVerdict> verdicts{};
};

// Reads any JSON file that we write with a run: a record, both sides of a `speedup`
// file without their pre-training, or each device of a verdict, with the model that it timed.
StoredRuns stored_runs(const nlohmann::ordered_json& json);

}  // namespace cnnbench::record
