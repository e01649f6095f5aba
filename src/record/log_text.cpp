#include "record/log_text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

constexpr size_t kLongestLine = 4096;

// A flag's value follows '=' or a space. A flag with neither is "true".
std::map<std::string, std::string> flags_in(Text text) {
  std::map<std::string, std::string> flags;
  std::string* open = nullptr;
  for (std::string word : split(text, ' ')) {
    std::erase_if(
        word, [](char letter) { return std::string_view("'\",)`").find(letter) != Text::npos; });
    const size_t equals = word.find('=');
    if (word.starts_with("--")) {
      std::string& value = flags[word.substr(2, equals - 2)];
      value = equals == std::string::npos ? "true" : word.substr(equals + 1);
      open = equals == std::string::npos ? &value : nullptr;
    } else if (open != nullptr && !word.empty() &&
               std::isalnum(static_cast<unsigned char>(word[0])) != 0 &&
               word.find('>') == std::string::npos) {
      *std::exchange(open, nullptr) = word;
    } else if (!word.empty()) {
      open = nullptr;
    }
  }
  return flags;
}

}  // namespace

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

double figure_in(Text text) {
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  return number >= 1e-6 && number < 1e12 ? number : 0;
}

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
  return static_cast<int>(std::min(figure_in(line), 1e6));
}

// The official ResNets print official_resnet_50_v1 for --model=official_resnet50.
std::string model_flag_of(Text printed) {
  constexpr Text kOfficial = "official_resnet_";
  if (printed.starts_with(kOfficial)) {
    printed.remove_suffix(printed.ends_with("_v1") ? 3 : 0);
    return "official_resnet" +
           std::string(printed.substr(std::min(kOfficial.size(), printed.size())));
  }
  return std::string(printed == "lenet5" ? "lenet" : printed);
}

void read_dataset(Text value, Record& run) {
  run.config.data_name = before(value, " (");
  run.config.data_dir = after(value, "(synthetic") ? "" : kUnknownFolder;
}

void read_mode(Text value, Record& run) {
  const std::string word = lower_case(value);
  run.config.forward_only =
      (after(word, "forward") || after(word, "eval")) && !after(word, "train");
  run.config.latency = after(word, "latency").has_value();
  run.config.input_only = after(word, "input only").has_value();
  if (run.config.forward_only && after(word, "eval")) {
    run.remarks.emplace_back("an evaluation, which counts as forward only");
  }
}

void read_devices(Text value, Record& run) {
  run.device.kind = after(lower_case(value), "gpu:") ? "gpu" : "cpu";
  const auto count = static_cast<int>(std::ranges::count(value, ',')) + 1;
  run.config.num_devices = count > 1 ? count : 0;
}

std::optional<Failure> crash_in(Text line, bool is_sure) {
  constexpr size_t kLongestMessage = 200;
  const auto find = [&](std::initializer_list<Text> marks, Status status) {
    const auto* mark =
        std::ranges::find_if(marks, [&](Text each) { return line.find(each) != Text::npos; });
    return mark == marks.end()
               ? std::nullopt
               : std::optional(Failure{static_cast<int>(status),
                                       std::string(trimmed(line).substr(0, kLongestMessage))});
  };
  if (auto failure =
          find({"ResourceExhaustedError", "OOM when allocating"}, Status::kOutOfMemory)) {
    failure->message = "out of memory";
    return failure;
  }
  // Our own errors have one space after the name. The header has more, and a digit.
  const Text own = line.starts_with("cnnbench: ") ? line.substr(10) : "";
  if (!own.empty() && own.find_first_of(kDigits) != 0 && !own.starts_with("ignoring") &&
      !own.starts_with("left out") && !own.starts_with("warning")) {
    return Failure{static_cast<int>(Status::kDevice), std::string(own.substr(0, kLongestMessage))};
  }
  const auto sure =
      find({"Traceback (most recent call", "Segmentation fault", "core dumped", "Killed",
            "Check failed:", "Illegal instruction", "Bus error", "CANCELLED AT", "Terminated"},
           Status::kDevice);
  return sure || is_sure ? sure : find({"Error:", "Aborted"}, Status::kDevice);
}

std::optional<Record> run_of_command(Text line) {
  constexpr Text kScript = "tf_cnn_benchmarks.py";
  const size_t at = line.find(kScript);
  const Text rest = at == Text::npos ? "" : line.substr(at + kScript.size());
  if (rest.find("--") == Text::npos || rest.starts_with("\", line")) {
    return std::nullopt;
  }
  std::map<std::string, std::string> flags = flags_in(rest.substr(0, rest.find_first_of(";|&")));
  const auto value = [&](const char* name, const char* usual) {
    return flags.contains(name) ? flags[name] : usual;
  };
  const auto is_on = [&](const char* name) {
    const std::string word = lower_case(value(name, ""));
    return word == "true" || word == "t" || word == "1";
  };
  Record run;
  Config& config = run.config;
  const auto gpus = static_cast<int>(std::clamp(figure_in(value("num_gpus", "1")), 1.0, 1e4));
  config.model = value("model", "trivial");
  config.batch_size =
      gpus * static_cast<int64_t>(std::min(figure_in(value("batch_size", "")), 1e9));
  config.num_devices = gpus > 1 ? gpus : 0;
  config.optimizer = value("optimizer", "sgd");
  config.forward_only = is_on("forward_only") || is_on("eval");
  config.variable_update = value("variable_update", "");
  config.data_name = value("data_name", "imagenet");
  config.data_dir = value("data_dir", "").empty() ? "" : kUnknownFolder;
  run.device.kind = lower_case(value("device", "gpu")) == "cpu" ? "cpu" : "gpu";
  // A shell's variable, a flag file or a line that was cut may hide --use_fp16.
  const bool is_whole =
      rest.find('$') == Text::npos && !flags.contains("flagfile") && line.size() < kLongestLine - 1;
  config.precision = is_on("use_fp16") ? "fp16" : (is_whole ? "fp32" : "");
  return run;
}

}  // namespace cnnbench::record
