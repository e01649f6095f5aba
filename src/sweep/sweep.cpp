#include "sweep/sweep.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "analysis/series.h"
#include "analysis/statistics.h"
#include "device/choose_device.h"
#include "error/error.h"
#include "harness/config_record.h"
#include "models/zoo.h"
#include "os/files.h"
#include "os/host.h"
#include "os/output_file.h"
#include "os/process.h"
#include "os/progress_line.h"
#include "os/terminal.h"
#include "os/text_file.h"
#include "record/environment.h"
#include "record/record_json.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using record::Record;
using Kind = DeviceRequest::Kind;
using Words = std::vector<std::string>;

constexpr int kLargestBatchTries = 4;

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

struct SweepInterrupted {};

struct SizedModel {
  Words flags;
  Model model;
};

// One configuration, and its runs so far.
struct Entry {
  Words flags;       // all flags except the batch size and the number of devices
  Record blank;      // a record with what is known before the run
  std::string stem;  // the start of its files' names
  std::vector<std::optional<Record>> runs{};
  std::vector<double> seconds{};  // the duration of each run
  bool given_up = false;          // set if a repeat would fail in the same way

  bool needs(int repeat) const { return !given_up && !runs[repeat]; }
};

bool has_status(const Record& run, Status status) {
  return run.failure && run.failure->exit_status == static_cast<int>(status);
}

// A child that fails writes the record of that failure.
record::Failure failure_of(const os::ProcessResult& result) {
  if (!result.signal.empty()) {
    return {result.exit_status, "ended by a signal: " + result.signal};
  }
  const Json json = Json::parse(result.output, nullptr, false);
  return {result.exit_status, json.contains("failure")
                                  ? json["failure"].value("message", "")
                                  : fmt::format("ended with status {}", result.exit_status)};
}

Record on_devices(Record blank, int count) {
  if (count > 1) {
    blank.config.num_devices = count;
  } else {
    blank.config.variable_update.clear();
  }
  return blank;
}

class Sweep {
 public:
  Sweep(const SweepSettings& settings, const SweepWatcher& watcher)
      : settings_(settings), watcher_(watcher) {}

  std::vector<Record> run() {
    const std::vector<SizedModel> models = find_models();
    open_folder();
    try {
      list_entries(models);
      keep_finished_runs();
      for (int repeat = 0; repeat < settings_.repeat; ++repeat) {
        for (Entry& entry : entries_) {
          if (entry.needs(repeat)) {
            run_once(entry, repeat);
          }
        }
      }
    } catch (const SweepInterrupted&) {
      watcher_.say("Interrupted. The same command goes on from here.");
    }
    return records();
  }

 private:
  // Two sizes that give the same graph, such as 0 and the model's own, run once.
  std::vector<SizedModel> find_models() const {
    std::vector<SizedModel> models;
    std::set<std::string> names;
    for (const std::string& name : settings_.models) {
      for (const ImageSize size : settings_.image_sizes) {
        const Model model = zoo::find_model(name, settings_.shared.data_name, size);
        models.push_back({{"--model=" + name, "--image_size=" + size.text()}, model});
      }
      if (const std::string& own = models.back().model.name; !names.insert(own).second) {
        refuse("two of the models are named {}, so their runs would be mixed", quote(own));
      }
    }
    return models;
  }

  std::string file_stem(const Record& blank) const {
    return run_file_stem(blank, settings_.image_sizes.size() > 1);
  }

  // Flags that the files' names do not show must not change between the starts of one sweep.
  void open_folder() {
    if (const std::string problem = os::make_folders(settings_.folder); !problem.empty()) {
      refuse("cannot make the folder {}: {}", quote(settings_.folder), problem);
    }
    lock_ = os::lock_file(os::joined(settings_.folder, ".lock"));
    if (!lock_) {
      refuse("another sweep is writing to {}: wait for it, or use another --out",
             quote(settings_.folder));
    }
    const std::string path = os::joined(settings_.folder, ".flags");
    const std::string flags =
        join(settings_.job_flags + settings_.size_flags + settings_.run_flags, " ");
    const std::string earlier = os::exists(path) ? read_text_file(path, 1 << 20) : flags;
    const bool has_records =
        std::ranges::any_of(os::names_in(settings_.folder),
                            [](const std::string& name) { return name.ends_with(".json"); });
    if (has_records && earlier != flags) {
      refuse("{} holds a sweep with the flags {}, not {}: use those, or another --out",
             quote(settings_.folder), quote(earlier), quote(flags));
    }
    os::write_file(path, flags);
  }

  os::ProcessResult call(const Words& words, const std::string& activity) const {
    if (os::interrupt_signal() != 0) {
      throw SweepInterrupted{};
    }
    auto result =
        os::run_own_program(words + Words{"--json=-"}, [&] { watcher_.progress(activity); });
    if (result.exit_status != 0 && os::interrupt_signal() != 0) {
      throw SweepInterrupted{};
    }
    return result;
  }

  // A child process opens the device, because a CUDA context in this process would take GPU memory
  // from the runs.
  Record ask_device(const std::string& device, const Words& flags) const {
    const DeviceRequest request = parse_device(device);
    Record blank{.config = settings_.shared};
    const bool on_host = request.kind == Kind::kCpu || request.kind == Kind::kReference;
    blank.device.kind = on_host ? device : "gpu";
    blank.device.index = request.gpu_index;
    const auto result = call(Words{"plan", "--batch_size=1"} + flags, "Opening " + device);
    if (result.exit_status != 0) {
      blank.failure = failure_of(result);
      return blank;
    }
    const Json plan = parse_json(result.output);
    blank.device = record::read_device(plan.at("device"));
    blank.config.precision = plan.at("config").at("precision");
    if (blank.device.kind == "cpu" && blank.config.num_intra_threads == 0) {
      blank.config.num_intra_threads = os::usable_cores();
    }
    return blank;
  }

  void list_entries(const std::vector<SizedModel>& models) {
    for (const std::string& device : settings_.devices) {
      const Record opened = ask_device(device, {"--device=" + device});
      if (parse_device(device).kind == Kind::kAuto && opened.device.kind == "cpu") {
        watcher_.say("Note: No NVIDIA GPU was found, so these are the CPU's results.");
      }
      for (const std::string& precision : settings_.precisions) {
        Record blank = opened;
        Words flags = {"--device=" + device};
        if (!precision.empty() && precision != opened.config.precision) {
          flags.push_back("--precision=" + precision);
          blank.config.precision = precision;
          blank.failure = opened.failure ? opened.failure : ask_device(device, flags).failure;
          if (!opened.failure && has_status(blank, Status::kBadInput)) {
            blank.failure->lacks_precision = true;
          }
        }
        if (settings_.only_available_precisions && blank.failure &&
            blank.failure->lacks_precision) {
          watcher_.say(fmt::format("Left out: {}.", blank.failure->message));
          continue;
        }
        for (const SizedModel& sized : models) {
          for (const int count : settings_.device_counts) {
            add_entries(sized.model, flags + sized.flags, on_devices(blank, count));
          }
        }
      }
    }
  }

  void add_entries(const Model& model, const Words& flags, Record blank) {
    blank.config.model = model.name;
    blank.config.data_name = model.data_name;
    blank.config.image_size = model.image_size;
    blank.model = model_facts(model.graph);
    for (const int64_t batch : settings_.batch_sizes) {
      blank.config.largest_batch = batch == kLargestBatch;
      blank.config.batch_size =
          blank.config.device_count() *
          (batch == kModelsOwnBatch ? model.default_batch_size : std::max<int64_t>(batch, 0));
      const std::string stem = file_stem(blank);
      const auto twin = std::ranges::find(entries_, stem, &Entry::stem);
      if (twin == entries_.end()) {
        entries_.push_back({flags + settings_.job_flags, blank, stem});
        entries_.back().runs.resize(settings_.repeat);
      } else if (twin->blank.config.model != model.name) {
        refuse("the models {} and {} would share file names: rename one",
               quote(twin->blank.config.model), quote(model.name));
      }
    }
  }

  std::string path_of(const std::string& stem, int repeat) const {
    return os::joined(settings_.folder, fmt::format("{}_run{}.json", stem, repeat + 1));
  }

  // Also removes the record of an earlier failure to open the device, whose file name has no
  // precision.
  void save(const Entry& entry, int repeat, const Record& run) const {
    Record unopened = entry.blank;
    unopened.config.precision.clear();
    os::remove_file(path_of(file_stem(unopened), repeat));
    os::write_file(path_of(entry.stem, repeat), record::record_text(run));
  }

  std::optional<Record> earlier_run(const std::string& path) const {
    try {
      return os::exists(path) ? std::optional(record::read_record_file(path)) : std::nullopt;
    } catch (const Error& unreadable) {
      os::rename_file(path, path + ".unreadable");
      watcher_.say(
          fmt::format("{}. It is renamed to *.unreadable and run again.", unreadable.what()));
      return std::nullopt;
    }
  }

  void keep_finished_runs() {
    for (Entry& entry : entries_) {
      for (int repeat = 0; repeat < settings_.repeat; ++repeat) {
        const std::string path = path_of(entry.stem, repeat);
        if (std::optional<Record> run = earlier_run(path); run && run->complete) {
          keep(entry, *run, path);
          entry.runs[repeat] = std::move(run);
          ++done_;
        }
      }
    }
    if (done_ > 0) {
      watcher_.say(
          fmt::format("Keeping {} finished run{} in {}. To measure afresh, use another "
                      "--out.",
                      done_, done_ == 1 ? "" : "s", quote(settings_.folder)));
    }
  }

  static void keep(Entry& entry, const Record& run, const std::string& path) {
    Words differences = analysis::work_differences(run, entry.blank);
    if (!entry.blank.device.name.empty() && run.device.name != entry.blank.device.name) {
      differences.push_back(run.device.name + " against " + entry.blank.device.name);
    }
    if (!differences.empty()) {
      refuse("{} is not a run of this sweep ({}): use another --out", quote(path),
             join(differences, ", "));
    }
    entry.blank.config.batch_size = run.config.batch_size;
    entry.seconds.push_back(run.setup_seconds + run.warmup_seconds +
                            run.config.num_batches * run.config.batch_size / run.images_per_sec);
  }

  Record measure(const Entry& entry, const std::string& activity) const {
    Record run = entry.blank;
    const Words batch = {fmt::format("--batch_size={}", run.config.device_batch_size()),
                         fmt::format("--num_gpus={}", run.config.device_count())};
    const Words brevity = run.device.is_gpu() ? Words{} : settings_.cpu_run_flags;
    const Words label = settings_.label.empty() ? Words{} : Words{"--label=" + settings_.label};
    const auto result = call(entry.flags + batch + brevity + label + settings_.run_flags, activity);
    if (result.exit_status != 0) {
      run.failure = failure_of(result);
      return run;
    }
    run = record::parse_record(result.output);
    run.config.largest_batch = entry.blank.config.largest_batch;
    return run;
  }

  // Free memory moves between the plan and the run, so a batch that no longer fits is cut by 5%.
  Record measure_largest(Entry& entry, const std::string& activity) const {
    const auto plan = call(Words{"plan", "--batch_size=1"} + entry.flags, activity);
    Record run = entry.blank;
    if (plan.exit_status != 0) {
      run.failure = failure_of(plan);
      return run;
    }
    int64_t batch = std::max<int64_t>(1, parse_json(plan.output).at("largest_batch_size"));
    for (int tries = 1;; ++tries) {
      entry.blank.config.batch_size = batch * entry.blank.config.device_count();
      run = measure(entry, activity);
      if (!has_status(run, Status::kOutOfMemory) || batch == 1 || tries == kLargestBatchTries) {
        return run;
      }
      batch = batch * 19 / 20;
    }
  }

  void run_once(Entry& entry, int repeat) {
    const std::string activity =
        fmt::format("Run {} of {}: {}{}", done_ + 1, done_ + runs_left(), entry.stem, time_left());
    const Stopwatch stopwatch;
    Record run = entry.blank;
    if (!run.failure) {
      run =
          run.config.batch_size == 0 ? measure_largest(entry, activity) : measure(entry, activity);
    }
    if (run.failure) {
      const record::Environment here = record::this_environment(settings_.label);
      run.environment = {.date = here.date, .host = here.host, .label = here.label};
    }
    save(entry, repeat, run);
    entry.given_up = entry.blank.failure || has_status(run, Status::kOutOfMemory) ||
                     has_status(run, Status::kBadInput);
    if (!entry.given_up) {
      entry.seconds.push_back(stopwatch.seconds());
    }
    entry.runs[repeat] = run;
    ++done_;
    watcher_.say(fmt::format("[{}/{}{}] {}, {}: {}", done_, done_ + runs_left(), time_left(),
                             analysis::work_label(run.config), analysis::setup_label(run),
                             run.complete ? fmt::format("{:.2f} images/sec", run.images_per_sec)
                                          : analysis::unfinished_reason(run)));
  }

  int runs_left(const Entry& entry) const {
    const int count = entry.given_up ? 0 : std::ranges::count_if(entry.runs, std::logical_not());
    return entry.blank.failure ? std::min(count, 1) : count;
  }

  int runs_left() const {
    int count = 0;
    for (const Entry& entry : entries_) {
      count += runs_left(entry);
    }
    return count;
  }

  // A configuration that has not run yet is taken to last as long as the others.
  std::string time_left() const {
    std::vector<double> known;
    double seconds = 0;
    int unknown_runs = 0;
    for (const Entry& entry : entries_) {
      if (entry.seconds.empty()) {
        unknown_runs += entry.blank.failure ? 0 : runs_left(entry);
      } else {
        known.push_back(mean(entry.seconds));
        seconds += known.back() * runs_left(entry);
      }
    }
    if (known.empty() || runs_left() == 0) {
      return "";
    }
    return os::time_left_text(seconds + unknown_runs * mean(known));
  }

  std::vector<Record> records() {
    std::vector<Record> all;
    for (Entry& entry : entries_) {
      for (std::optional<Record>& run : entry.runs) {
        if (run) {
          all.push_back(std::move(*run));
        }
      }
    }
    return all;
  }

  const SweepSettings& settings_;
  const SweepWatcher& watcher_;
  std::shared_ptr<void> lock_;
  std::vector<Entry> entries_;
  int done_ = 0;
};

}  // namespace

std::string run_file_stem(const Record& run, bool shows_size) {
  const record::Config& config = run.config;
  std::string stem =
      fmt::format("{:.80}{}_b{}_{}_{}{}{}", config.model,
                  shows_size && config.image_size ? "_" + config.image_size.text() : "",
                  config.largest_batch ? "max" : std::to_string(config.device_batch_size()),
                  config.precision.empty() ? "default" : config.precision, run.device.kind,
                  run.device.is_gpu() ? std::to_string(run.device.index) : "",
                  config.num_devices > 1 ? fmt::format("_x{}", config.num_devices) : "");
  const auto unsafe = [](unsigned char letter) {
    return std::isalnum(letter) == 0 && letter != '.' && letter != '-';
  };
  std::ranges::replace_if(stem, unsafe, '_');
  return stem.starts_with('.') ? "_" + stem : stem;
}

bool is_file_of_sweep(const std::string& name) {
  const std::string stem = name.substr(0, name.rfind('.'));
  return name == ".flags" || name == ".lock" ||
         (name.ends_with(".json") && name.find("_b") != std::string::npos &&
          stem.substr(0, stem.find_last_not_of("0123456789") + 1).ends_with("_run"));
}

std::vector<Record> run_sweep(const SweepSettings& settings, const SweepWatcher& watcher) {
  return Sweep(settings, watcher).run();
}

}  // namespace cnnbench
