#include "backend/cuda/autotune/pilot.h"

#include <map>

#include "backend/cuda/autotune/conv_trial.h"
#include "backend/cuda/autotune/graph_timer.h"
#include "backend/cuda/runtime/watchdog.h"

namespace cnnbench::cuda {
namespace {

// Multiply-adds per second. This is a hundredth of a GTX 970's peak.
constexpr double kPoorEngineRate = 2e10;

// Returns nothing if the libraries have no such engine for this problem, or if it does not run.
std::optional<double> time_family(const ConvProblem& problem, const std::string& family,
                                  Numerics numerics, const StreamContext& context,
                                  cudaStream_t idle_stream) {
  try {
    if (const std::optional<Engine> engine =
            find_engine(problem, family, numerics, context, Lookup::kFamily)) {
      const ConvTrial trial(problem, engine->workspace_bytes, context);
      wait_for(context.stream());
      return time_first_run([&] { trial.enqueue({*engine, true}); }, context.stream(), idle_stream);
    }
  } catch (const Error&) {
    if (gpu_is_abandoned()) {
      throw;
    }
  }
  return std::nullopt;
}

}  // namespace

void drop_unsafe_engines(const ConvProblem& problem, std::vector<Engine>& engines,
                         Numerics numerics, const StreamContext& context,
                         cudaStream_t idle_stream) {
  const double poor_seconds = problem.terms() * problem.result().size() / kPoorEngineRate;
  if (poor_seconds <= safe_launch_seconds() || engines.empty()) {
    return;
  }
  ConvProblem pilot = problem;
  pilot.x.n = pilot.y.n = std::max<int64_t>(problem.x.n * safe_launch_seconds() / poor_seconds, 1);
  const double scale = static_cast<double>(problem.x.n) / pilot.x.n;
  std::map<std::string, std::optional<double>> pilot_seconds;
  std::vector<Engine> safe;
  std::vector<Engine> unknown;
  for (const Engine& engine : engines) {
    const std::string family = family_of(engine.name);
    if (!pilot_seconds.contains(family)) {
      pilot_seconds[family] = time_family(pilot, family, numerics, context, idle_stream);
    }
    if (const std::optional<double> seconds = pilot_seconds[family]; !seconds) {
      unknown.push_back(engine);
    } else if (*seconds * scale <= safe_launch_seconds()) {
      safe.push_back(engine);
    }
  }
  // An engine with no pilot is a risk, which is worth taking only for the libraries' first choice.
  if (safe.empty() && !unknown.empty() && unknown[0].name == engines[0].name) {
    safe.push_back(unknown[0]);
  }
  if (safe.empty() && problem.epilogue == Epilogue::kNone) {
    throw Unsupported(Status::kDevice,
                      fmt::format("every engine for the {} would take over {:g} s, which comes "
                                  "near this card's watchdog: use a smaller --batch_size",
                                  to_string(problem), safe_launch_seconds()));
  }
  engines = safe;
}

}  // namespace cnnbench::cuda
