#pragma once

#include "report/summary.h"
#include "validate/validation.h"

// `quick` has the same two halves as `validate`. gather_quick_facts measures and judges nothing,
// and judge_quick_facts never reads the machine.
namespace cnnbench {

struct QuickWork {
  Model model;
  Training training;  // its precision is not set
};

struct QuickSettings {
  QuickWork checked;
  std::vector<QuickWork> timed{};
  bool chooses_batches = true;  // if true, a batch is cut to suit the device
  std::optional<double> row_seconds{};
  int cpu_threads = 0;
  std::string label{};
};

struct QuickFacts {
  // The card, its rates in fp32, and its sensors during all timed steps. A CPU has none of these.
  ValidationFacts card{};
  std::vector<std::string> checked_precisions{};  // those whose step was right
  std::string wrong_result{};                     // if this is set, nothing was timed
  std::vector<record::Record> runs{};
  std::vector<record::Record> cpu_runs{};  // the same models in fp32, if the device is a GPU
  std::vector<std::string> notes{};
  bool is_interrupted = false;
};

struct QuickWatcher {
  std::function<void(const std::string& activity, double seconds_left)> progress;
  // `start` names the run, and `later_seconds` are those of the runs after it.
  std::function<void(const Advance&, const std::string& start, double later_seconds)> advanced;
  std::function<void(const record::Record&)> measured;
  std::function<bool()> interrupted;
};

// Returns those of the device's precisions that are worth timing. They are its default, and the
// 16-bit ones that it has hardware for.
std::vector<Precision> fast_precisions(const Backend& backend, const nvidia::Gpu* gpu);

QuickFacts gather_quick_facts(const ChosenDevice& device, const QuickSettings& settings,
                              const QuickWatcher& watcher);

// One measured rate as a share of the figure that it is judged by.
struct QuickBasis {
  enum class Kind { kPublished, kProducts, kMemory, kModel };

  Kind kind;
  double share;
  bool is_low;
  std::string clause;  // says this in words, with both figures
};

struct QuickVerdict {
  // kDisturbed says that something held the device back, although no rate is known to be low.
  enum class Outcome { kNormal, kSlow, kDisturbed, kUnknown, kWrong, kIncomplete };

  Outcome outcome;
  std::string sentence;
  std::vector<QuickBasis> bases{};
  std::vector<std::string> causes{};
};

const char* to_string(QuickBasis::Kind kind);
const char* to_string(QuickVerdict::Outcome outcome);

// Returns the figure that was published for the run's card, model and precision at the nearest
// batch size. Of several such figures it returns the highest.
std::optional<report::Published> nearest_published(const record::Record& run);

QuickVerdict judge_quick_facts(const QuickFacts& facts);

}  // namespace cnnbench
