#pragma once

#include "record/record.h"

// Says whether two runs did the same work, or had the same set-up. record_keys.h gives each key of
// a record its aspect, and nothing else lists the keys that matter.
namespace cnnbench::record {

// Two speeds can be compared if the runs agree in the first four of these.
enum class Aspect {
  kWork,   // the model's name, the data and the mode
  kGraph,  // what the model's name stands for
  kInput,  // how the images are streamed; a log does not state this
  kBatch,
  kTraining,  // what changes the losses, and hardly the speed; a log does not state this
  kLength,
  kArithmetic,
  kMethod,    // the count and the kind of devices, how they are joined, and the precision
  kHardware,  // which devices they are
  kHost,
  kBuild,
  kNone,
};
using Aspects = std::vector<Aspect>;

// A facet is one key of a run, with its value as text.
struct Facet {
  const char* key;
  const char* name;
  std::string text;  // empty if the run does not state it
};

// The result is in the order of `aspects`.
std::vector<Facet> facets(const Record& run, const Aspects& aspects);

// Returns a text that is equal for runs that are equal in these aspects.
std::string key_of(const Record& run, const Aspects& aspects);
inline std::string work_key(const Record& run) {
  return key_of(run, {Aspect::kWork, Aspect::kInput, Aspect::kGraph});
}

struct FacetDifference {
  const char* key;
  const char* name;
  std::string first, second;
};

// A facet that either run does not state is taken to be equal.
std::vector<FacetDifference> differences(const Record& a, const Record& b, const Aspects& aspects);

// Gives a variant to each model whose name also stands for another graph. A record with no hash
// takes that of the only graph with its counts.
void tell_models_apart(std::vector<Record>& runs);

}  // namespace cnnbench::record
