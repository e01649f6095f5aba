#include "record/run_log.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

using Text = std::string_view;

constexpr const char* kDigits = "0123456789";
constexpr size_t kLongestLine = 4096;

// Removes colour codes, and turns each run of tabs, spaces and no-break spaces into one space.
std::string plain_line(Text raw) {
  std::string line;
  for (size_t i = 0; i < std::min(raw.size(), kLongestLine); ++i) {
    const bool no_break = raw.substr(i).starts_with("\xC2\xA0");
    if (raw.substr(i).starts_with("\033[")) {
      i = std::min(raw.find_first_not_of("0123456789;", i + 2), raw.size());
    } else if (no_break || std::isspace(static_cast<unsigned char>(raw[i])) != 0) {
      line += line.ends_with(' ') ? "" : " ";
      i += no_break ? 1 : 0;
    } else {
      line += raw[i];
    }
  }
  return line;
}

// Returns the text after `label`, if the label is at the start of a word.
std::optional<Text> after(Text line, Text label) {
  const size_t at = line.find(label);
  if (at == Text::npos || (at > 0 && std::isalpha(static_cast<unsigned char>(line[at - 1])) != 0)) {
    return std::nullopt;
  }
  return trimmed(line.substr(at + label.size()));
}

Text before(Text text, Text mark) {
  return trimmed(text.substr(0, text.find(mark)));
}

// Returns zero if the text does not start with a number that a run could print.
double leading_number(Text text) {
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  return number >= 1e-6 && number < 1e12 ? number : 0;
}

// Returns the rank in Open MPI's "[1,3]<stdout>:", MPICH's "[3] " or Slurm's "3: ", or else zero.
int rank_of(Text line) {
  line = trimmed(line);
  if (const size_t tag = line.find("]<std"); tag != Text::npos) {
    line = line.substr(0, tag);
    line.remove_prefix(line.find_last_not_of(kDigits) + 1);
  } else {
    const bool bracket = line.starts_with('[');
    line.remove_prefix(bracket ? 1 : 0);
    const size_t end = std::min(line.find_first_not_of(kDigits), line.size());
    line = end <= 4 && line.substr(end).starts_with(bracket ? "] " : ": ") ? line : "";
  }
  return static_cast<int>(std::min(leading_number(line), 1e6));
}

class LogReader {
 public:
  void read(Text line) {
    if (const auto model = after(line, "Model:"); model && !model->starts_with('"')) {
      start_run(*model);
    } else if (const auto total = after(line, "total images/sec:")) {
      read_total(*total);
    } else if (const auto speed = after(line, "images/sec:")) {
      read_step(before(line, "images/sec:"), *speed);
    } else {
      read_software_and_card(line);
      if (running() && steps_ == 0) {
        read_header(line, runs_.back());
      }
    }
  }

  std::vector<Record> finish() {
    end_run();
    return std::move(runs_);
  }

 private:
  bool running() const { return !runs_.empty() && !runs_.back().complete; }

  void start_run(Text model) {
    end_run();
    Record& run = runs_.emplace_back();
    run.config.model = model;
    run.device.kind = "device";
    run.environment = environment_;
    labels_.clear();
  }

  void end_run() {
    if (!runs_.empty()) {
      add_stretch();
      if (runs_.back().config.batch_size == 0 || runs_.back().config.model.empty()) {
        runs_.pop_back();
      }
    }
    steps_ = 0;
    seconds_ = 0;
    stretches_seconds_ = 0;
  }

  // TensorFlow names the card before the header or after it, depending on its version.
  void read_software_and_card(Text line) {
    if (const auto version = after(line, "TensorFlow:"); version && leading_number(*version) > 0) {
      environment_ = {.libraries = {{"TensorFlow", std::string(before(*version, " "))}}};
    } else if (const auto own = after(line, "cnnbench:"); own && own->find_first_of(kDigits) == 0) {
      environment_ = {.cnnbench = std::string(*own)};
    } else if (const auto name = after(line, "name:"); name && after(line, "pci bus id:")) {
      card_ = before(*name, ",");
    }
  }

  // Each label is read only once per run, so that later output is not mistaken for the header.
  void read_header(Text line, Record& run) {
    const auto field = [&](Text label) {
      const std::optional<Text> value = after(line, label);
      return value && labels_.insert(label).second ? value : std::nullopt;
    };
    Config& config = run.config;
    if (const auto data = field("Dataset:")) {
      config.data_name = before(*data, " (");
      config.data_name += after(*data, "(synthetic") ? "" : " (real data)";
    } else if (const auto mode = field("Mode:")) {
      const std::string word = lower_case(*mode);
      config.forward_only = after(word, "forward") || after(word, "eval");
      config.forward_only = config.forward_only && !after(word, "train");
    } else if (const auto batch = field("Batch size:"); batch && after(*batch, "global")) {
      config.batch_size = static_cast<int64_t>(leading_number(*batch));
    } else if (const auto batches = field("Num batches:")) {
      config.num_batches = static_cast<int64_t>(leading_number(*batches));
    } else if (const auto devices = field("Devices:")) {
      read_devices(*devices, run);
    } else if (const auto format = field("Data format:")) {
      config.data_format = *format;
    } else if (const auto optimizer = field("Optimizer:")) {
      config.optimizer = *optimizer;
    } else if (const auto variables = field("Variables:"); variables && config.num_devices > 1) {
      config.variable_update = *variables;
    } else if (const auto precision = field("Precision:")) {
      config.arithmetic = *precision;
      config.precision = lower_case(precision->substr(0, 4));
    } else if (const auto processor = field("Processor:")) {
      run.device.name = before(*processor, ",");
    }
  }

  static void read_devices(Text list, Record& run) {
    run.device.kind = after(lower_case(list), "gpu:") ? "gpu" : "cpu";
    if (const auto count = std::ranges::count(list, ',') + 1; count > 1) {
      run.config.num_devices = static_cast<int>(count);
    }
  }

  void read_step(Text start, Text figures) {
    const double step = leading_number(start.substr(start.find_last_not_of(kDigits) + 1));
    const double speed = leading_number(figures);
    if (!running() || step <= steps_ || speed == 0 || !after(figures, "+/-")) {
      return;
    }
    all_steps_ += static_cast<int64_t>(step) - steps_;
    if (all_steps_ > kMaxLogSteps) {
      refuse("the log has more than {} steps", with_commas(kMaxLogSteps));
    }
    const std::string loss = lower_case(after(figures, ")").value_or(""));
    if (!runs_.back().failure && (loss.starts_with("nan") || loss.starts_with("inf"))) {
      runs_.back().failure = {static_cast<int>(Status::kFailed),
                              fmt::format("the loss is not finite at step {}", step)};
    }
    name_device();
    steps_ = static_cast<int64_t>(step);
    seconds_ = step * runs_.back().config.batch_size / speed;
    runs_.back().images_per_sec = speed;
    const double rounding_seconds = seconds_ * 0.05 / speed;
    if (seconds_ - stretches_seconds_ > 50 * rounding_seconds) {
      add_stretch();
    }
  }

  // A log line gives the mean speed so far, to one decimal. The steps between two lines get their
  // mean time. Lines are combined until the rounding error is under 2% of that time.
  void add_stretch() {
    std::vector<double>& times = runs_.back().step_seconds;
    if (const int64_t count = steps_ - std::ssize(times); count > 0) {
      const double stretch = seconds_ - stretches_seconds_;
      times.resize(steps_, stretch > 0 ? stretch / count : seconds_ / steps_);
      stretches_seconds_ = seconds_;
    }
  }

  // A total always has two decimals, so one without them was cut off.
  void read_total(Text figure) {
    const Text number = figure.substr(0, figure.find_first_not_of("0123456789."));
    const size_t point = number.find('.');
    if (running() && point != Text::npos && number.size() > point + 2 &&
        leading_number(number) > 0) {
      name_device();
      runs_.back().images_per_sec = leading_number(number);
      runs_.back().complete = true;
    }
  }

  void name_device() {
    Device& device = runs_.back().device;
    if (device.name.empty() && device.is_gpu()) {
      device.name = card_;
    }
  }

  std::vector<Record> runs_;
  Environment environment_;
  std::set<Text> labels_;  // the header labels that this run has already had
  std::string card_;
  int64_t all_steps_ = 0;
  int64_t steps_ = 0;
  double seconds_ = 0;
  double stretches_seconds_ = 0;
};

// Ranks that write to one file with no prefix each print the header.
void drop_repeated_headers(std::vector<Record>& runs) {
  std::vector<Record> kept;
  for (Record& run : runs) {
    if (!kept.empty() && kept.back().images_per_sec == 0 &&
        kept.back().config.model == run.config.model &&
        kept.back().config.batch_size == run.config.batch_size) {
      kept.pop_back();
    }
    kept.push_back(std::move(run));
  }
  runs = std::move(kept);
}

std::vector<Record> read_runs(Text text, bool first_rank_only) {
  LogReader reader;
  for (size_t start = 0; start < text.size();) {
    const auto end = std::find_if(text.begin() + start, text.end(),
                                  [](char letter) { return letter == '\n' || letter == '\r'; });
    const Text raw(text.begin() + start, end);
    start += raw.size() + 1;
    if (raw.find(':') != Text::npos) {
      if (const std::string line = plain_line(raw); !first_rank_only || rank_of(line) == 0) {
        reader.read(line);
      }
    }
  }
  return reader.finish();
}

}  // namespace

std::vector<Record> parse_run_log(std::string_view text) {
  // All ranks of one job report the same run, so only rank 0's lines are read if it has any.
  std::vector<Record> runs = read_runs(text, true);
  if (runs.empty()) {
    runs = read_runs(text, false);
  }
  drop_repeated_headers(runs);
  if (runs.empty()) {
    refuse("neither a record nor a benchmark's log: no 'Model:' line is followed by 'Batch size:'");
  }
  for (Record& run : runs) {
    run.from_log = true;
    run.notes.emplace_back("Read from a log, so step times are means between its lines.");
  }
  return runs;
}

}  // namespace cnnbench::record
