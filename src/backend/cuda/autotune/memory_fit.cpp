#include "backend/cuda/autotune/memory_fit.h"

#include <algorithm>
#include <bit>

namespace cnnbench::cuda {
namespace {

using ByResult = std::map<TensorId, size_t>;

// The bytes in use while each convolution runs.
ByResult bytes_at_convolutions(const Program& program, Reuse reuse) {
  const std::vector<FusedOp>& fused_ops = program.map.fused_ops();
  ByResult in_use;
  for (int i = 0; i < std::ssize(fused_ops); ++i) {
    const OpKind& kind = program.plan.ops[fused_ops[i].group.first].kind;
    if (const auto* convolution = std::get_if<op::Convolution>(&kind)) {
      size_t& bytes = in_use[convolution->result()];
      for (const Lifetime& buffer : program.map.lifetimes()) {
        bytes += reuse != Reuse::kOn || (buffer.first <= i && i <= buffer.last) ? buffer.bytes : 0;
      }
    }
  }
  return in_use;
}

// Limits are powers of two, so that a small change in free memory finds the same cached choices.
ByResult workspace_limits(ByResult in_use, size_t room, int halvings) {
  for (auto& [result, bytes] : in_use) {
    const size_t spare = std::min(room - std::min(bytes, room), kMaxWorkspaceLimit);
    bytes = std::max(std::bit_floor(spare) >> halvings, kMinWorkspaceLimit);
  }
  return in_use;
}

// This chooser tells `listener` which problems a program will ask about, and tunes nothing.
class ProblemAnnouncer : public EngineChooser {
 public:
  explicit ProblemAnnouncer(EngineChooser& listener) : listener_(listener) {}

  Choice choose(const ConvProblem& problem, size_t workspace_limit) override {
    listener_.expect(problem, workspace_limit);
    return {problem.is_plain() ? std::optional(Engine{}) : std::nullopt};
  }
  NormChoice choose(const Norm&, const std::vector<gpu::BlockGroups>&) override { return {}; }

 private:
  EngineChooser& listener_;
};

// Padding the input to four channels halves the first convolution's work, but padding it to eight
// allows more engines. So both are timed.
Layout fastest_layout(const Plan& plan, const Layout& wide, const Layout& slim,
                      const Settings& settings, EngineChooser& engines) {
  const auto seconds_at_input = [&](const Layout& layout) {
    double seconds = 0;
    for (const Op& op : plan.ops) {
      if (const auto* s = std::get_if<op::Convolution>(&op.kind); s && s->x == plan.input) {
        const auto [problem, limit] = request_of(plan, layout, settings, {s});
        seconds += engines.choose(problem, limit).seconds;
      }
    }
    return seconds;
  };
  const double wide_seconds = seconds_at_input(wide);
  try {
    return seconds_at_input(slim) < wide_seconds ? slim : wide;
  } catch (const NoEngine&) {
    return wide;
  }
}

// Returns the part of the `fastest` settings that fits in memory.
Settings economise(const Settings& fastest, const std::function<ByResult(int halvings)>& limits,
                   const std::function<bool(const Settings&)>& fits) {
  Settings kept = fastest;
  kept.epilogues = false;
  kept.persistent = {};
  kept.side_stream_span = 0;
  for (int halvings = 1; !fits(kept) && limits(halvings) != kept.workspace_limits; ++halvings) {
    kept.workspace_limits = limits(halvings);
  }
  const auto restore = [&](auto setting) {
    Settings more = kept;
    more.*setting = fastest.*setting;
    kept = fits(more) ? more : kept;
  };
  restore(&Settings::epilogues);
  restore(&Settings::persistent);
  restore(&Settings::side_stream_span);
  return kept;
}

}  // namespace

size_t arena_bytes(const Program& program, Reuse reuse) {
  return place(program.map.lifetimes(), reuse).arena_bytes;
}

Program smallest_program(const Plan& plan, const Layout& layout, const DeviceInfo& device,
                         const PrepareOptions& options) {
  Settings settings = fastest_settings(device, options);
  settings.side_stream_span = 0;
  return describe_program(plan, layout, device.sm_count, settings, nullptr);
}

Program fit_program(const Plan& plan, const DeviceInfo& device, const PrepareOptions& options,
                    Settings settings, const MemoryBudget& memory, EngineChooser& engines,
                    std::vector<std::string>& notes) {
  const Reuse reuse = options.fits_with_guards ? Reuse::kOffWithGuards : options.reuse;
  Layout layout = choose_layout(plan, device.compute_capability, options.layout);
  const Program smallest = smallest_program(plan, layout, device, options);
  const size_t needed = arena_bytes(smallest, reuse) + kMinWorkspaceLimit;
  const size_t avoided = needed + memory.slow_bytes <= device.usable_bytes ? memory.slow_bytes : 0;
  const auto limits = [&, in_use = bytes_at_convolutions(smallest, reuse)](int halvings) {
    return workspace_limits(in_use, device.usable_bytes - avoided, halvings);
  };
  const auto describe_with = [&](const Settings& tried, EngineChooser& chooser) {
    return describe_program(plan, layout, device.sm_count, tried, &chooser);
  };
  const auto fits = [&](const Program& program) {
    return arena_bytes(program, reuse) + avoided <= memory.room();
  };

  settings.workspace_limits = limits(0);
  ProblemAnnouncer announcer(engines);
  describe_with(settings, announcer);
  const bool has_slim = may_have_slim_input(plan, layout);
  const Layout slim = choose_layout(plan, device.compute_capability, options.layout, has_slim);
  fastest_layout(plan, layout, slim, settings, announcer);
  engines.choose_expected();
  if (has_slim) {
    layout = fastest_layout(plan, layout, slim, settings, engines);
  }
  Program fastest = describe_with(settings, engines);
  const bool is_tight = !fits(fastest);
  if (is_tight || device.usable_bytes - avoided < needed + kMaxWorkspaceLimit / 16) {
    notes.emplace_back(
        "Memory is too tight for the fastest way to run this batch; a smaller one may be faster.");
  }
  if (!is_tight) {
    return fastest;
  }
  return describe_with(
      economise(settings, limits,
                [&](const Settings& s) { return fits(describe_with(s, engines)); }),
      engines);
}

}  // namespace cnnbench::cuda
