#include <algorithm>

#include "commands/commands.h"
#include "commands/shared/failure_output.h"
#include "commands/shared/file_rule.h"
#include "commands/shared/job.h"
#include "commands/shared/run_progress.h"
#include "os/files.h"
#include "os/output_file.h"
#include "record/record_json.h"
#include "report/run_text.h"
#include "sweep/sweep.h"
#include "text/words.h"
#include "validate/quick.h"

namespace cnnbench::commands {
namespace {

// The host repeats the checked step in fp64, so it is that of a small model.
constexpr const char* kQuickCheckedModel = "resnet20";
constexpr int64_t kQuickCheckedBatch = 4;

struct QuickOptions {
  std::string models = "resnet50,vgg16,mlp";
  int64_t batch_size = 0;
  std::optional<double> row_seconds;
  DeviceOptions device;
  NamedPath out;
  NamedPath json;
  std::string label;
};

QuickWork read_quick_work(const std::string& model, int64_t batch_size) {
  JobOptions options{.model = model};
  options.training.batch_size = batch_size;
  Job job = read_job(options);
  return {std::move(job.model), job.training};
}

QuickSettings read_quick(const QuickOptions& options) {
  QuickSettings settings{.checked = read_quick_work(kQuickCheckedModel, kQuickCheckedBatch),
                         .chooses_batches = options.batch_size == 0,
                         .row_seconds = options.row_seconds,
                         .cpu_threads = options.device.request.threads,
                         .label = options.label};
  Words names;
  for (const std::string& model : cli::read_list("model", options.models)) {
    const std::string& name =
        settings.timed.emplace_back(read_quick_work(model, options.batch_size)).model.name;
    if (std::ranges::count(names, name) > 0) {
      refuse("two of the models are named {}, so their rows would be mixed", quote(name));
    }
    names.push_back(name);
  }
  return settings;
}

void open_quick_folder(const std::string& folder) {
  if (const std::string problem = os::make_folders(folder); !problem.empty()) {
    refuse("cannot make the folder {}: {}", quote(folder), problem);
  }
  os::require_writable(os::joined(folder, "quick.json"));
  Words records;
  for (const std::string& name : os::names_in(folder)) {
    if (name.ends_with(".json") && name.find("_quick") != std::string::npos) {
      records.push_back(os::joined(folder, name));
    }
  }
  require_kept(records, "the records of --out");
  mark_unfinished();
}

// Each call of `quick` adds its records, so that one folder can hold a machine's history.
void save_quick_record(const std::string& folder, const record::Record& run) {
  std::string path;
  for (int number = 1; path.empty() || os::exists(path); ++number) {
    path = os::joined(folder, fmt::format("{}_quick{}.json", run_file_stem(run), number));
  }
  require_kept({path}, "the records of --out");
  os::write_file(path, record::record_text(run));
}

QuickFacts gather_quickly(const ChosenDevice& device, const QuickSettings& settings,
                          const std::string& folder) {
  os::ProgressLine line;
  const QuickWatcher watcher{
      .progress = [&](const std::string& activity, double left) { line.show(activity, left); },
      .advanced = [&](const Advance& advance, const std::string& start,
                      double later) { show_advance(line, advance, start, later); },
      .measured =
          [&](const record::Record& run) {
            if (!folder.empty()) {
              save_quick_record(folder, run);
            }
          },
      .interrupted = was_interrupted};
  return gather_quick_facts(device, settings, watcher);
}

Json quick_published_json(const record::Record& run) {
  const std::optional<report::Published> figure = nearest_published(run);
  if (!figure) {
    return nullptr;
  }
  return {{"images_per_sec", figure->images_per_sec},
          {"batch_size", figure->batch_size > 0 ? Json(figure->batch_size) : Json()},
          {"software", figure->software},
          {"caveat", figure->caveat},
          {"source", figure->source}};
}

Json quick_rows_json(const std::vector<record::Record>& runs,
                     const std::vector<record::Record>& cpu_runs) {
  Json rows = Json::array();
  for (const record::Record& run : runs) {
    const record::Config& config = run.config;
    const auto cpu = std::ranges::find(cpu_runs, config.model,
                                       [](const record::Record& one) { return one.config.model; });
    rows.push_back(
        {{"model", config.model},
         {"precision", config.precision},
         {"batch_size", config.batch_size},
         {"images_per_sec", run.images_per_sec},
         {"flops_per_sec", run.images_per_sec * run.step_flops / config.batch_size},
         {"peak_share", json_or_null(run.peak_share)},
         {"watts", json_or_null(run.watts)},
         {"times_cpu",
          cpu == cpu_runs.end() ? Json() : Json(run.images_per_sec / cpu->images_per_sec)},
         {"published", quick_published_json(run)}});
  }
  return rows;
}

// As in a sweep's summary, "configurations" tells a reader of records that this file is none.
Json quick_json(const ChosenDevice& device, const QuickFacts& facts, const QuickVerdict& verdict) {
  Json bases = Json::array();
  for (const QuickBasis& basis : verdict.bases) {
    bases.push_back({{"kind", to_string(basis.kind)},
                     {"share", basis.share},
                     {"low", basis.is_low},
                     {"detail", basis.clause}});
  }
  const std::vector<analysis::Series> series = analysis::group_runs(facts.runs);
  return {{"format", record::kFormat},
          {"verdict", to_string(verdict.outcome)},
          {"summary", verdict.sentence},
          {"bases", bases},
          {"causes", verdict.causes},
          {"device", record::as_json(device_record(device.backend->device(), device.gpu.get()))},
          {"check", {{"model", kQuickCheckedModel}, {"precisions", facts.checked_precisions}}},
          {"rows", quick_rows_json(facts.runs, facts.cpu_runs)},
          {"cpu_rows", quick_rows_json(facts.cpu_runs, {})},
          {"notes", facts.notes},
          {"configurations", report::summaries_json(report::summarise(series))}};
}

std::string quick_cpu_name(const std::vector<record::Record>& runs) {
  return runs.empty() ? ""
                      : report::processor_text(runs[0].device, runs[0].config.num_intra_threads);
}

int run_quick_command(const QuickOptions& options) {
  const DeviceRequest request = examined_device(options.device);
  const QuickSettings settings = read_quick(options);
  if (!options.out.path.empty()) {
    open_quick_folder(options.out.path);
  }
  const Output output(options.json);
  const ChosenDevice device = choose_device(request);
  os::catch_interrupts();
  QuickFacts facts = gather_quickly(device, settings, options.out.path);
  if (!device.fallback.empty()) {
    facts.notes.insert(facts.notes.begin(), device.fallback);
  }
  const QuickVerdict verdict = judge_quick_facts(facts);
  output.deliver(report::quick_printout(quick_json(device, facts, verdict),
                                        processor_text(*device.backend),
                                        quick_cpu_name(facts.cpu_runs)));
  if (facts.is_interrupted) {
    return 128 + os::interrupt_signal();
  }
  return static_cast<int>(facts.wrong_result.empty() ? Status::kSuccess : Status::kFailed);
}

}  // namespace

Command quick_command() {
  const auto options = std::make_shared<QuickOptions>();
  Flags of_run = device_flags(options->device);
  Flags device = {cli::offering({"auto", "gpu", "cpu"}, bound_to(of_run, &options->device.device)),
                  bound_to(of_run, &options->device.request.threads)};
  device[0].help = "auto, gpu, gpu:N or cpu; default auto";
  const Flags work = {
      offering_models(text_flag("model", options->models, "LIST", "default " + options->models)),
      number_flag("batch_size", options->batch_size, 1, kMaxBatchSize,
                  "default: each model's own, halved until it fits; less on a CPU"),
      cli::duration_flag(options->row_seconds, kMinDurationSeconds,
                         "of each row's timed steps; default 4 or 5 seconds")};
  const Flags outputs = {path_flag("out", options->out, "FOLDER",
                                   "add the records to this folder, for compare, trend and report"),
                         json_flag(options->json), label_flag(options->label)};
  return with_tf_flags(
      {"quick", "Says in about a minute how fast this machine is, and whether that is normal.",
       group("Device", device) + group("Work", work) + group("Output", outputs),
       [options] { return run_quick_command(*options); }});
}

}  // namespace cnnbench::commands
