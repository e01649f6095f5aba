#include "backend/cards.h"
#include "backend/roofline.h"
#include "commands/commands.h"
#include "commands/shared/job.h"
#include "harness/benchmark.h"
#include "harness/steps/layer_rows.h"
#include "harness/steps/setup.h"
#include "nvidia/gpu_properties.h"
#include "plan/lower.h"
#include "record/record_json.h"

namespace cnnbench::commands {
namespace {

// The assumed cost of one launch: about what an empty kernel adds to a CUDA graph.
constexpr double kLaunchSeconds = 1e-6;

struct PlanOptions {
  JobOptions job;
  NamedPath json;
};

nvidia::DriverGpu planned_gpu(const DeviceRequest& request, const ChosenDevice& device) {
  if (request.card.empty()) {
    return device.gpu ? device.gpu->cuda.value_or(nvidia::DriverGpu{}) : nvidia::DriverGpu{};
  }
  const Card& card = *std::ranges::find(known_cards(), request.card, &Card::key);
  return {.name = card.name,
          .compute_capability = card.compute_capability,
          .sm_count = card.sm_count,
          .clock_khz = card.clock_khz,
          .memory_clock_khz = card.memory_clock_khz,
          .memory_bus_bits = card.memory_bus_bits};
}

// Returns nothing if the peak rates are unknown, as for a CPU.
std::optional<Roofline> peak_roofline(const nvidia::DriverGpu& gpu, Precision precision) {
  const nvidia::PeakRates peaks = nvidia::peak_rates(gpu);
  const double flops = peaks.flops_per_sec(to_string(precision));
  const Roofline roof{flops, peaks.memory_bytes_per_sec, kLaunchSeconds};
  return flops > 0 && roof.bytes_per_sec > 0 ? std::optional(roof) : std::nullopt;
}

void add_bounds(Json& plan, const Roofline& roof) {
  Json by_limit = {{"arithmetic", 0.0}, {"memory", 0.0}, {"launches", 0.0}};
  double seconds = 0;
  for (Json& fused_op : plan["operations"]) {
    const TimeBound bound =
        time_bound(roof, fused_op["flops"], fused_op["bytes"], fused_op["launches"]);
    fused_op["bound_seconds"] = bound.seconds;
    fused_op["bound_by"] = bound.limit;
    by_limit[bound.limit] = by_limit[bound.limit].get<double>() + bound.seconds;
    seconds += bound.seconds;
  }
  plan["bound"] = {{"seconds", seconds},
                   {"images_per_sec", plan["config"]["batch_size"].get<double>() / seconds},
                   {"seconds_by_limit", by_limit},
                   {"peak_flops_per_sec", roof.flops_per_sec},
                   {"peak_bytes_per_sec", roof.bytes_per_sec},
                   {"launch_seconds", roof.launch_seconds}};
}

Json fused_ops_json(const Plan& plan, const Choices& choices) {
  Json list = Json::array();
  for (const FusedOp& fused_op : choices.fused_ops) {
    list.push_back({{"layers", layer_names(plan, fused_op.group)},
                    {"steps", op_names(plan, fused_op.group)},
                    {"engine", fused_op.engine},
                    {"launches", fused_op.launches},
                    {"flops", flops(plan, fused_op.group)},
                    {"bytes", fused_op.bytes},
                    {"workspace_bytes", fused_op.workspace_bytes}});
  }
  return list;
}

Json plan_json(const Job& job, const Plan& plan, const Choices& choices, int64_t largest) {
  const Json fused_ops = fused_ops_json(plan, choices);
  const auto total = [&](const char* key) {
    int64_t sum = 0;
    for (const Json& fused_op : fused_ops) {
      sum += fused_op[key].get<int64_t>();
    }
    return sum;
  };
  return {{"format", record::kFormat},
          {"config", config_json(job, choices.layout)},
          {"device", record::as_json(device_record(job.backend().device(), job.device.gpu.get()))},
          {"steps", plan.ops.size()},
          {"launches", total("launches")},
          {"flops", total("flops")},
          {"bytes", total("bytes")},
          {"memory_bytes", choices.memory_bytes},
          {"usable_bytes", job.backend().device().usable_bytes},
          {"largest_batch_size", largest},
          {"notes", choices.notes},
          {"operations", fused_ops}};
}

int run_plan_command(const PlanOptions& options) {
  const Output output(options.json);
  const DeviceRequest& request = options.job.device.request;
  if (!request.card.empty() && request.memory_fraction > 0) {
    refuse("--gpu_memory_frac_for_testing caps a real card, so it does not go with --card");
  }
  const Job job = open_job(options.job);
  os::ProgressLine progress;
  const PrepareOptions prepare{
      .progress = [&](const std::string& activity) { progress.show(activity); }};
  require_fit(job.backend(), job.model.graph, job.training, prepare);
  const Plan plan = lower(job.model.graph, job.training);
  Choices choices = job.backend().prepare(plan, prepare)->choices();
  prepare.progress("Finding the largest batch");
  const int64_t largest = largest_batch(job.backend(), job.model.graph, job.training, prepare);
  progress.clear();
  if (!job.device.fallback.empty()) {
    choices.notes.push_back(job.device.fallback);
  }
  Json json = plan_json(job, plan, choices, largest);
  if (const auto roof = peak_roofline(planned_gpu(request, job.device), job.training.precision)) {
    add_bounds(json, *roof);
  }
  output.deliver(report::plan_printout(json, processor_text(job.backend()), choices.arithmetic));
  return 0;
}

}  // namespace

Command plan_command() {
  const auto options = std::make_shared<PlanOptions>();
  JobOptions& job = options->job;
  const Flag card = choice_flag("card", job.device.request.card, card_names(),
                                "plan for this card, with no GPU here");
  return with_tf_flags(
      {"plan", "Shows steps, engines, memory, the largest batch and a bound, without training.",
       model_flags(job) + device_flags(job.device) + group("Device", {card}) +
           training_flags(job.training) + group("Output", {json_flag(options->json)}),
       [options] { return run_plan_command(*options); }});
}

}  // namespace cnnbench::commands
