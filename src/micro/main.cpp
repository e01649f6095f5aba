#include "commands/commands.h"
#include "commands/shared/job.h"
#include "harness/benchmark.h"
#include "micro/figures.h"
#include "os/environment.h"
#include "os/version.h"
#include "record/record_json.h"
#include "text/table.h"
#include "text/words.h"

// The cnnbench-micro program, which times each distinct fused op of a training step by itself.
namespace cnnbench::micro {
namespace {

constexpr const char* kExtras = "extras";
constexpr const char* kMainModels = "resnet50_v1.5,vgg16,inception3,mobilenet,mlp,extras";
constexpr int kGpuIterations = 20;
constexpr int kCpuIterations = 5;

struct MicroOptions {
  commands::JobOptions job{.model = kMainModels};
  std::optional<int> iterations{};
  bool fuse = true;
  cli::NamedPath json{};

  // Google Benchmark's own flags, which are checked here and passed on.
  std::string filter{};
  bool list_tests = false;
  int repetitions = 1;
  cli::NamedPath library_json{};
  cli::Words library_flags{};
};

std::vector<Workload> read_workloads(const commands::JobOptions& options) {
  std::vector<Workload> workloads;
  for (const std::string& name : cli::read_list("model", options.model)) {
    commands::JobOptions one_model = options;
    one_model.model = name == kExtras ? "mlp" : name;
    const commands::Job job = read_job(one_model);
    if (name == kExtras) {
      std::ranges::move(extra_workloads(job.training), std::back_inserter(workloads));
    } else {
      workloads.push_back({job.model.name, job.model.graph, job.training});
    }
  }
  return workloads;
}

void require_output_paths(const MicroOptions& options) {
  commands::require_writable(options.library_json);
  if (options.list_tests && !(options.json.path.empty() && options.library_json.path.empty())) {
    refuse("--benchmark_list_tests times nothing, so there is no result to write");
  }
}

std::string heading(const ChosenDevice& chosen, Precision precision, const Roofline& limits) {
  const DeviceInfo& device = chosen.backend->device();
  const Table table{
      "ll",
      {{"Processor:", commands::processor_text(*chosen.backend)},
       {"Precision:", to_string(precision)},
       {"Limits:", fmt::format("{:.3f} TFLOP/s and {:.1f} GB/s, as measured now",
                               limits.flops_per_sec / 1e12, limits.bytes_per_sec / 1e9)},
       {"Cache:", device.is_gpu() ? "L2 is emptied before each iteration" : "left warm"}}};
  return aligned_text(table);
}

int run_micro(const MicroOptions& options) {
  const commands::Output output(options.json);
  require_output_paths(options);
  Settings settings{.library_flags = options.library_flags};
  std::vector<Workload> workloads = read_workloads(options.job);
  const std::optional<Precision> asked = asked_precision(options.job.device);
  const ChosenDevice device = choose_device(single_device_request(options.job.device));
  Backend& backend = *device.backend;
  const Precision precision = commands::choose_precision(backend, asked);
  for (Workload& workload : workloads) {
    workload.training.precision = precision;
  }

  os::ProgressLine progress;
  const auto print = [&](const std::string& text) {
    progress.clear();
    output.print(text);
  };
  const std::string note = report::notes_text({device.fallback});
  Roofline limits;
  Json models = Json::array();
  settings.prepare = {.fuse = options.fuse,
                      .progress = [&](const std::string& activity) { progress.show(activity); }};
  settings.iterations =
      options.iterations.value_or(backend.device().is_gpu() ? kGpuIterations : kCpuIterations);
  settings.limits = [&] {
    limits = measure_limits(backend, *open_probe(device), precision, settings.prepare);
    print(heading(device, precision, limits) + note);
    return limits;
  };
  settings.measured = [&](const Measurement& measurement) {
    print(figures_text(models.emplace_back(figures_of(measurement, limits))));
  };
  if (measure(backend, workloads, settings) == 0) {
    refuse("--benchmark_filter={} chooses no case; --benchmark_list_tests shows their names",
           quote(options.filter));
  }
  print(models.empty() ? "" : note);
  output.write_json(json_text(
      {{"format", record::kFormat},
       {"config",
        {{"precision", to_string(precision)},
         {"optimizer", to_string(workloads.at(0).training.optimizer.method)},
         {"fuse", settings.prepare.fuse},
         {"iterations", settings.iterations},
         {"num_intra_threads", backend.device().threads}}},
       {"device", record::as_json(device_record(backend.device()))},
       {"environment", {{"cnnbench", os::version()}}},
       {"limits",
        {{"flops_per_sec", limits.flops_per_sec}, {"bytes_per_sec", limits.bytes_per_sec}}},
       {"models", models}}));
  return 0;
}

cli::Flags micro_flags(MicroOptions& options) {
  using namespace cli;
  const Flags timing = {
      number_flag("iterations", options.iterations, 1, 100000,
                  fmt::format("of each case; default {} on a GPU, {} on a CPU", kGpuIterations,
                              kCpuIterations)),
      boolean_flag("fuse", options.fuse, "as a run does; --nofuse times each step by itself"),
      commands::json_flag(options.json)};
  const Flags library = {
      text_flag("benchmark_filter", options.filter, "REGEX",
                "only cases whose MODEL/STEPS/SHAPE match"),
      boolean_flag("benchmark_list_tests", options.list_tests, "list the cases and time none"),
      number_flag("benchmark_repetitions", options.repetitions, 1, 1000, "times to run each case"),
      written(path_flag("benchmark_out", options.library_json, "FILE",
                        "write the library's own JSON too"))};
  commands::JobOptions& job = options.job;
  Flags flags = model_flags(job) + device_flags(job.device) + group("Timing", timing) +
                group("Google Benchmark", listed_in(options.library_flags, library)) +
                commands::training_flags(job.training);

  Flag& models = bound_to(flags, &job.model);
  models.placeholder = "A,B";
  models.help =
      "models of the zoo or FILE.json, and extras for the kernels that few models run; default " +
      std::string(kMainModels);
  // These two do nothing here. They stay accepted, so that a run's flags can be pasted.
  Flag& gpus = bound_to(flags, &job.device.num_gpus);
  Flag& rate = bound_to(flags, &job.training.optimizer.settings.init_learning_rate);
  gpus.help = "only 1";
  rate.help = "ignored: the rate is zero";
  gpus.is_rare = rate.is_rare = true;
  return flags;
}

}  // namespace
}  // namespace cnnbench::micro

int main(int argc, char** argv) {
  using namespace cnnbench;
  micro::MicroOptions options;
  const cli::Command command = commands::with_tf_flags(
      {"", "Times each distinct convolution, GEMM and kernel of a training step by itself.",
       micro_flags(options), [&] { return run_micro(options); }});
  return commands::run_program({"cnnbench-micro", {command}}, os::program_arguments(argc, argv));
}
