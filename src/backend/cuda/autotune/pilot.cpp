#include "backend/cuda/autotune/pilot.h"

#include <map>

#include "backend/cuda/autotune/conv_trial.h"
#include "backend/cuda/autotune/graph_timer.h"
#include "backend/cuda/runtime/watchdog.h"

namespace cnnbench::cuda {
namespace {

// Multiply-adds per second. This is a hundredth of a GTX 970's peak.
constexpr double kPoorEngineRate = 2e10;
constexpr double kMaxNaiveSeconds = 0.05;

// cuDNN's engine 0 is a plain loop. It can be the best for a depthwise convolution, or where cuDNN
// ranks it first. With statistics, the number 0 belongs to a fast engine.
bool is_naive(const ConvProblem& problem, const Candidates::Entry& entry) {
  const bool is_depthwise = problem.groups > 1 && problem.w.c == 1;
  return family_of(entry.engine.name) == "cuDNN 0" && !entry.is_first_choice && !is_depthwise &&
         problem.epilogue != Epilogue::kStatistics;
}

// Returns whether the family stays within `limit` seconds on the whole batch, or nothing if the
// libraries have no such engine for a part of the batch, or if it does not run.
std::optional<bool> stays_within(double limit, const ConvProblem& problem,
                                 const std::string& family, Numerics numerics,
                                 const StreamContext& context, cudaStream_t idle_stream) {
  const double poor_seconds = problem.terms() * problem.result().size() / kPoorEngineRate;
  if (poor_seconds <= limit) {
    return true;
  }
  ConvProblem pilot = problem;
  pilot.x.n = pilot.y.n = std::max<int64_t>(problem.x.n * limit / poor_seconds, 1);
  const double pilot_limit = limit * pilot.x.n / problem.x.n;
  try {
    if (const std::optional<Engine> engine =
            find_engine(engine_lists(pilot, context, numerics),
                        [&](const std::string& name) { return family_of(name) == family; })) {
      const ConvTrial trial(pilot, engine->workspace_bytes, context);
      wait_for(context.stream());
      const auto enqueue = [&] { trial.enqueue({*engine, true}); };
      return time_against(pilot_limit, enqueue, context.stream(), idle_stream) <= pilot_limit;
    }
  } catch (const Error&) {
    if (gpu_is_abandoned()) {
      throw;
    }
  }
  return std::nullopt;
}

}  // namespace

void drop_slow_engines(const ConvProblem& problem, std::vector<Candidates::Entry>& entries,
                       Numerics numerics, const StreamContext& context, cudaStream_t idle_stream) {
  std::map<std::pair<std::string, double>, std::optional<bool>> verdicts;  // by family and limit
  const auto verdict_on = [&](const Candidates::Entry& entry) {
    const std::string family = family_of(entry.engine.name);
    const double limit = std::min<double>(safe_launch_seconds(),
                                          is_naive(problem, entry) ? kMaxNaiveSeconds : INFINITY);
    if (!verdicts.contains({family, limit})) {
      verdicts[{family, limit}] =
          stays_within(limit, problem, family, numerics, context, idle_stream);
    }
    return verdicts[{family, limit}];
  };
  std::vector<Candidates::Entry> kept;
  std::ranges::copy_if(entries, std::back_inserter(kept),
                       [&](const Candidates::Entry& entry) { return verdict_on(entry) == true; });
  // An engine with no pilot is a risk, which is worth taking only for the libraries' first choice.
  if (kept.empty() && !entries.empty() && !verdict_on(entries[0])) {
    kept.push_back(entries[0]);
  }
  if (kept.empty() && !entries.empty() && problem.is_plain()) {
    throw Unsupported(Status::kDevice,
                      fmt::format("every engine for the {} would take over {:g} s, which comes "
                                  "near this card's watchdog: use a smaller --batch_size",
                                  to_string(problem), safe_launch_seconds()));
  }
  entries = kept;
}

}  // namespace cnnbench::cuda
