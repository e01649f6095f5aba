#include "record/run_log.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "error/error.h"
#include "record/log_text.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

// One run as its lines gave it. Its speed and step times are worked out at the end, because the
// total can show that the step lines were those of one worker.
struct LoggedRun {
  Record run;
  bool has_header = false;
  std::set<Text> labels{};  // the header's labels that it has had
  int64_t device_batch_size = 0;
  std::string devices{};
  std::vector<std::pair<int64_t, double>> steps{};  // each line's step, and mean speed so far
  std::vector<double> totals{};
  std::vector<double> other_totals{};  // of ranks other than 0
  std::optional<Failure> crash{};
  bool ends_without_total = false;
  bool was_interrupted = false;
  bool began_warm_up = false;

  bool is_ours() const { return !run.environment.cnnbench.empty(); }
  bool has_ended() const { return !totals.empty() || ends_without_total; }
  bool has_figures() const { return !steps.empty() || !totals.empty(); }
  bool is_horovod() const {
    return run.config.variable_update == "horovod" || after(devices, "horovod/");
  }
  void remark(const std::string& text) {
    if (std::ranges::count(run.remarks, text) == 0) {
      run.remarks.push_back(text);
    }
  }
};

class LogReader {
 public:
  void read(Text line) {
    if (const std::optional<Record> command = run_of_command(line)) {
      name_device();
      command_ = command->config;
      runs_.push_back({*command});
    } else if (const auto model = after(line, "Model:"); model && !model->starts_with('"')) {
      start_header(model_flag_of(*model));
    } else if (const auto total = after(line, "total images/sec:")) {
      read_total(*total);
    } else if (const auto speed = after(line, "images/sec:")) {
      read_step(before(line, "images/sec:"), *speed);
    } else if (after(line, "Step Img/sec") && (runs_.empty() || runs_.back().has_ended())) {
      runs_.emplace_back();
    } else {
      read_software_and_card(line);
      read_ending(line);
      if (!runs_.empty() && runs_.back().has_header && !runs_.back().has_figures()) {
        read_header(line, runs_.back());
      }
    }
  }

  // Of another rank's lines, only its crash and a total that differs matter.
  void read_other_rank(Text line) {
    const bool is_ignored =
        std::exchange(is_in_ignored_exception_, after(line, "Exception ignored").has_value());
    if (runs_.empty()) {
      return;
    }
    LoggedRun& logged = runs_.back();
    if (const std::optional<Failure> crash = crash_in(line, true);
        crash && !is_ignored && !logged.has_ended()) {
      logged.run.failure = crash;
    } else if (const auto total = after(line, "total images/sec:");
               total && figure_in(*total) > 0) {
      logged.other_totals.push_back(figure_in(*total));
    }
  }

  std::vector<LoggedRun> finish() {
    name_device();
    return std::move(runs_);
  }

 private:
  // Of a command above the header, only the precision is kept, since the header does not give it.
  void start_header(const std::string& model) {
    name_device();
    // Ranks all print their headers before any of them warms up.
    if (!runs_.empty() && runs_.back().began_warm_up && !runs_.back().has_figures() &&
        !runs_.back().crash) {
      runs_.back().crash = {static_cast<int>(Status::kDevice), "it ended during its warm-up"};
    }
    if (!runs_.empty() && !runs_.back().has_header && !runs_.back().has_figures() &&
        !runs_.back().crash) {
      runs_.pop_back();
    }
    Record& run = runs_.emplace_back(LoggedRun{.has_header = true}).run;
    run.config.model = model;
    run.config.precision = command_ && command_->model == model ? command_->precision : "";
    run.device.kind = "device";
    run.environment = environment_;
  }

  // TensorFlow names the cards before the header or after it, depending on its version.
  void read_software_and_card(Text line) {
    if (const auto version = after(line, "TensorFlow:"); version && figure_in(*version) > 0) {
      environment_ = {.libraries = {{"TensorFlow", std::string(before(*version, " "))}}};
    } else if (const auto own = after(line, "cnnbench:"); own && own->find_first_of(kDigits) == 0) {
      environment_ = {.cnnbench = std::string(*own)};
    } else if (const auto name = after(line, "name:"); name && after(line, "pci bus id:")) {
      const std::string lower = lower_case(line);
      const Text index = after(lower, "gpu:").value_or(after(lower, "device: ").value_or(""));
      cards_[static_cast<int>(std::min(figure_in(index), 1e6))] = before(*name, ",");
    }
  }

  // A crash counts only if no total follows, since TensorFlow also reports errors that it survives.
  void read_ending(Text line) {
    const bool is_running = !runs_.empty() && !runs_.back().has_ended();
    const std::optional<Failure> crash = crash_in(line, !is_running || !runs_.back().has_header);
    // Python reports errors in its own clean-up with a traceback too.
    const bool is_new_traceback =
        after(line, "Traceback") && !is_running && !is_in_ignored_exception_;
    is_in_ignored_exception_ = after(line, "Exception ignored").has_value();
    if (crash && (runs_.empty() || is_new_traceback)) {
      runs_.push_back({.crash = crash});
    } else if (crash && !is_running) {
      runs_.back().remark("the log reports a crash after this run's end");
    } else if (crash && runs_.back().crash.value_or(Failure{}).exit_status !=
                            static_cast<int>(Status::kOutOfMemory)) {
      name_device();
      runs_.back().crash = crash;
    } else if (is_running && after(line, "Done with training") && !runs_.back().steps.empty()) {
      runs_.back().ends_without_total = true;
    } else if (is_running && after(line, "Note: Interrupted after")) {
      runs_.back().was_interrupted = true;
    } else if (is_running && after(line, "Running warm up")) {
      runs_.back().began_warm_up = true;
    } else if (is_running &&
               (after(line, "Running parameter server") || after(line, "Starting worker"))) {
      runs_.pop_back();  // these processes serve another, and time nothing
    } else if (const auto share = after(line, "waited for a core"); share && is_running) {
      runs_.back().run.cpu_wait_share = figure_in(*share) / 100;
    } else if (const auto seconds = after(line, "was suspended for about"); seconds && is_running) {
      runs_.back().run.suspended_seconds = figure_in(*seconds);
    }
  }

  // Each label is read only once per run, so that later output is not mistaken for the header.
  static void read_header(Text line, LoggedRun& logged) {
    const auto field = [&](Text label) {
      const std::optional<Text> value = after(line, label);
      return value && logged.labels.insert(label).second ? value : std::nullopt;
    };
    Record& run = logged.run;
    Config& config = run.config;
    if (const auto data = field("Dataset:")) {
      read_dataset(*data, run);
    } else if (const auto mode = field("Mode:")) {
      read_mode(*mode, run);
    } else if (const auto batch = field("Batch size:"); batch && after(*batch, "global")) {
      config.batch_size = static_cast<int64_t>(figure_in(*batch));
    } else if (field("per device")) {
      const Text start = before(line, "per device");
      logged.device_batch_size =
          static_cast<int64_t>(figure_in(start.substr(start.find_last_not_of("0123456789.") + 1)));
    } else if (const auto size = field("Image size:")) {
      const auto side = [](Text text) { return static_cast<int>(std::min(figure_in(text), 1e9)); };
      config.image_size = {side(*size), side(after(*size, "x").value_or(*size))};
    } else if (const auto batches = field("Num batches:")) {
      config.num_batches = static_cast<int64_t>(figure_in(*batches));
    } else if (const auto seconds = field("Duration:")) {
      config.duration_seconds = figure_in(*seconds);
    } else if (const auto devices = field("Devices:")) {
      read_devices(*devices, run);
      logged.devices = lower_case(*devices);
    } else if (const auto format = field("Data format:")) {
      config.data_format = *format;
    } else if (const auto optimizer = field("Optimizer:")) {
      config.optimizer = *optimizer;
    } else if (const auto variables = field("Variables:")) {
      config.variable_update = *variables;
    } else if (const auto precision = field("Precision:")) {
      config.arithmetic = *precision;
      config.precision = lower_case(precision->substr(0, 4));
    } else if (const auto processor = field("Processor:")) {
      run.device.name = before(*processor, ",");
      if (after(*processor, "thread")) {
        config.num_intra_threads = static_cast<int>(
            std::min(figure_in(trimmed(processor->substr(processor->find(',') + 1))), 1e6));
      }
    }
  }

  void read_step(Text start, Text figures) {
    const auto step =
        static_cast<int64_t>(figure_in(start.substr(start.find_last_not_of(kDigits) + 1)));
    const double speed = figure_in(figures);
    if (step == 0 || speed == 0 || !after(figures, "+/-")) {
      return;
    }
    LoggedRun& logged = runs_.empty() ? runs_.emplace_back() : runs_.back();
    const int64_t earlier = logged.steps.empty() ? 0 : logged.steps.back().first;
    if (logged.has_ended() || step <= earlier) {
      return;
    }
    all_steps_ += step - earlier;
    if (all_steps_ > kMaxLogSteps) {
      refuse("the log has more than {} steps", with_commas(kMaxLogSteps));
    }
    name_device();
    logged.steps.emplace_back(step, speed);
    logged.crash.reset();
    // The original's losses often diverge on synthetic data, and that does not change its speed.
    const std::string loss = lower_case(after(figures, ")").value_or(""));
    const bool diverged = loss.starts_with("nan") || loss.starts_with("inf");
    if (diverged && !logged.is_ours()) {
      logged.remark("its loss is not finite, which is usual for tf_cnn_benchmarks");
    } else if (diverged && !logged.run.failure) {
      logged.run.failure = {static_cast<int>(Status::kFailed),
                            fmt::format("the loss is not finite at step {}", step)};
    }
  }

  // A total always has two decimals, so one without them was cut off.
  void read_total(Text figure) {
    const Text number = figure.substr(0, figure.find_first_not_of("0123456789."));
    const size_t point = number.find('.');
    if (point != Text::npos && number.size() > point + 2 && figure_in(number) > 0) {
      LoggedRun& logged = runs_.empty() ? runs_.emplace_back() : runs_.back();
      name_device();
      logged.totals.push_back(figure_in(number));
    }
  }

  // Each of Horovod's ranks sees only its own card, as number 0.
  void name_device() {
    if (runs_.empty() || !runs_.back().run.device.is_gpu() ||
        !runs_.back().run.device.name.empty()) {
      return;
    }
    LoggedRun& logged = runs_.back();
    std::vector<std::string> names;
    for (const std::string& device : split(logged.is_horovod() ? "" : logged.devices, ',')) {
      const auto card = cards_.find(
          static_cast<int>(std::min(figure_in(after(device, "gpu:").value_or("")), 1e6)));
      if (card != cards_.end() && std::ranges::count(names, card->second) == 0) {
        names.push_back(card->second);
      }
    }
    logged.run.device.name = join(names, " and ");
  }

  std::vector<LoggedRun> runs_;
  Environment environment_;
  std::optional<Config> command_;  // the latest, which may have started several ranks or runs
  bool is_in_ignored_exception_ = false;
  std::map<int, std::string> cards_;  // by TensorFlow's number
  int64_t all_steps_ = 0;
};

// In a job of several processes, TensorFlow's step lines count one worker's images, and its total
// counts all. Returns the number of workers, and completes the batch size and the count of devices.
int64_t count_workers(LoggedRun& logged) {
  Config& config = logged.run.config;
  if (logged.is_ours()) {
    return 1;
  }
  const int64_t own_devices = logged.is_horovod() ? 1 : config.device_count();
  const int64_t devices = logged.device_batch_size > 0
                              ? config.batch_size / logged.device_batch_size
                              : config.device_count();
  int64_t workers = std::max<int64_t>(devices / own_devices, 1);
  const bool is_cluster = logged.is_horovod() || after(logged.devices, "job:worker");
  const bool can_tell = !logged.totals.empty() && !logged.steps.empty();
  const double shown =
      can_tell ? std::min(std::round(logged.totals[0] / logged.steps.back().second), 1e4) : 0;
  // Older releases give one worker's batch as the global one.
  if (is_cluster && workers == 1 && shown > 1) {
    workers = static_cast<int64_t>(shown);
    config.batch_size *= workers;
    logged.remark(fmt::format(
        "{:.1f} for each worker and {:.1f} for the cluster, so it is taken to have {} workers",
        logged.steps.back().second, logged.totals[0], workers));
  } else if (workers > 1 && shown == 1) {
    logged.remark(fmt::format(
        "its total is no higher than one worker's step lines, and is taken for that of all {}",
        workers));
  } else if (is_cluster && workers == 1 && !can_tell && logged.has_figures()) {
    logged.remark("the log does not say how many workers the job had");
  }
  if (workers > 1) {
    config.num_devices =
        static_cast<int>(std::min<int64_t>({workers * own_devices, config.batch_size, 1 << 20}));
  }
  return workers;
}

// A line gives the mean speed so far, to one decimal. The steps between two lines get their mean
// time. Lines are combined until the rounding error is under 2% of that time.
std::vector<double> step_times(const LoggedRun& logged, int64_t workers) {
  std::vector<double> times;
  double covered_seconds = 0;
  for (const auto& [step, speed] : logged.steps) {
    const double seconds =
        static_cast<double>(step) * logged.run.config.batch_size / (speed * workers);
    const double stretch = seconds - covered_seconds;
    if (stretch > 50 * seconds * 0.05 / speed || step == logged.steps.back().first) {
      const int64_t count = step - std::ssize(times);
      times.resize(step, stretch > 0 ? stretch / count : seconds / step);
      covered_seconds = seconds;
    }
  }
  return times;
}

// Ranks that write to one file with no prefix each print the header. Any other header with nothing
// after it is a run that died.
void drop_headers_of_other_ranks(std::vector<Record>& runs, const Record& run, int64_t ranks) {
  for (; ranks > 1 && !runs.empty() && runs.back().images_per_sec == 0 && !runs.back().failure &&
         runs.back().config.model == run.config.model &&
         runs.back().config.batch_size <= run.config.batch_size;
       --ranks) {
    runs.pop_back();
  }
}

void add_run(LoggedRun& logged, std::vector<Record>& runs) {
  Record& run = logged.run;
  const int64_t printed_totals = std::ssize(logged.totals);
  const int64_t workers = count_workers(logged);
  run.step_seconds = step_times(logged, workers);
  run.complete = logged.has_ended() && !logged.was_interrupted;
  if (!logged.totals.empty()) {
    run.images_per_sec = logged.totals[0];
    std::ranges::copy(logged.other_totals, std::back_inserter(logged.totals));
    if (const auto [least, most] = std::ranges::minmax(logged.totals); most > 1.05 * least) {
      logged.remark(fmt::format("{} totals from {:.2f} to {:.2f} follow, and the first is used",
                                logged.totals.size(), least, most));
    }
  } else if (!logged.steps.empty()) {
    run.images_per_sec = logged.steps.back().second * workers;
  }
  if (logged.ends_without_total) {
    logged.remark(
        "training with evaluation prints no total, so this is its last step line's speed");
  }
  if (!logged.has_header && logged.has_figures()) {
    logged.remark("the log has no header, so its settings are those of the command above it");
  }
  if (!logged.has_ended() && !run.failure) {
    run.failure = logged.crash;
  }
  if (run.config.device_count() == 1) {
    run.config.variable_update.clear();
  }
  drop_headers_of_other_ranks(runs, run, std::max(workers, printed_totals));
  run.from_log = true;
  run.notes.emplace_back("Read from a log, so step times are means between its lines.");
  runs.push_back(std::move(run));
}

std::vector<LoggedRun> read_lines(Text text, bool first_rank_only) {
  LogReader reader;
  std::string continued;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string line = plain_line(continued + std::string(text.substr(start, end - start)));
    start = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
    // A command may go on over several lines.
    const bool goes_on =
        trimmed(line).ends_with('\\') && line.find("tf_cnn_benchmarks.py") != Text::npos;
    continued = goes_on ? line.substr(0, line.rfind('\\')) + " " : "";
    if (!goes_on && (!first_rank_only || rank_of(line) == 0)) {
      reader.read(line);
    } else if (!goes_on) {
      reader.read_other_rank(line);
    }
  }
  return reader.finish();
}

bool is_known_run(const LoggedRun& logged) {
  const Config& config = logged.run.config;
  return config.batch_size > 0 && !config.model.empty() &&
         (logged.has_header || logged.has_figures() || logged.crash);
}

}  // namespace

std::vector<Record> parse_run_log(std::string_view text) {
  if (text.find("mg/sec per ") != Text::npos && text.find("images/sec:") == Text::npos) {
    refuse("this is the log of another program, Horovod's synthetic benchmark");
  }
  // All ranks of one job report the same run, so only rank 0's lines are read if it has any.
  std::vector<LoggedRun> logged = read_lines(text, true);
  if (std::ranges::none_of(logged, is_known_run)) {
    logged = read_lines(text, false);
  }
  std::vector<Record> runs;
  int nameless = 0;
  for (LoggedRun& each : logged) {
    // A run that died before its header has no name, and is a failure all the same.
    if (!is_known_run(each) && each.crash && !each.has_ended()) {
      each.run.config.model = each.run.config.model.empty() ? kUnknownModel : each.run.config.model;
      each.run.config.batch_size = 1;
      each.run.device.kind = "device";
      each.remark("it ended before it gave its settings");
    }
    if (is_known_run(each)) {
      add_run(each, runs);
    } else {
      nameless += each.has_figures() ? 1 : 0;
    }
  }
  if (runs.empty() && after(text, "Running parameter server")) {
    throw NotARun("this is the log of a parameter server, which times nothing");
  }
  if (runs.empty()) {
    refuse(
        "{}",
        nameless > 0
            ? "the log has a speed, but neither a header nor a command with --batch_size above it"
            : "neither a record nor a benchmark's log: no 'Model:' line is followed by 'Batch "
              "size:'");
  }
  if (nameless > 0) {
    runs.back().remarks.push_back(
        fmt::format("the log's runs with neither header nor command are left out ({})", nameless));
  }
  return runs;
}

}  // namespace cnnbench::record
