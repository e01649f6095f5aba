#include "validate/multi_gpu_validation.h"

#include <bit>
#include <cmath>
#include <tuple>

#include "backend/probe.h"
#include "nvidia/gpu_machine.h"
#include "record/record_json.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using report::Finding;
using report::Findings;

constexpr size_t kMaxAllReduceBytes = size_t{256} << 20;
constexpr int kAllReduceRepeats = 10;
constexpr double kMinShareOfTwin = 0.9;

void barrier_in_turn(ProcessGroup& process_group, Stage stage, int turn) {
  const int mine = static_cast<int>(stage) * process_group.size() + turn;
  while (std::ranges::min(process_group.all_gather_values(mine)) < mine) {
  }
}

size_t all_reduce_bytes(ProcessGroup& process_group, const Backend& backend) {
  const size_t usable =
      std::ranges::min(process_group.all_gather_values(backend.device().usable_bytes));
  return std::bit_floor(std::clamp(usable / 16, sizeof(float), kMaxAllReduceBytes));
}

// Bus bandwidth is defined as in nccl-tests: in a ring, each link carries 2 (n - 1) / n of the
// bytes.
Finding judge_all_reduce(const AllReduceTest& test, size_t bytes, int ranks, double floor) {
  if (test.wrong_values > 0) {
    return {"all_reduce", report::Outcome::kFail,
            fmt::format("{} of the sums came out wrong: a link or a GPU corrupts data. If "
                        "NCCL_P2P_DISABLE=1 cures it, look at the IOMMU and PCIe ACS",
                        with_commas(test.wrong_values)),
            Status::kFailed};
  }
  const double bus = bytes / test.seconds * 2 * (ranks - 1) / ranks;
  const bool is_slow = !(bus >= floor);
  return {"all_reduce",
          is_slow ? report::Outcome::kFail : report::Outcome::kPass,
          fmt::format("{} summed rightly by {}, at a bus bandwidth of {:.1f} GB/s{}",
                      binary_size(bytes), test.library, bus / 1e9,
                      is_slow ? fmt::format(", below the floor of {:g}", floor / 1e9) : ""),
          is_slow ? Status::kFailed : Status::kSuccess,
          {{"bytes", bytes}, {"seconds", test.seconds}, {"bus_bytes_per_sec", bus}}};
}

Finding try_all_reduce(ProcessGroup& process_group, const ChosenDevice& device,
                       const Findings& mine, double floor) {
  const Status if_skipped = floor > 0 ? Status::kFailed : Status::kSuccess;
  const bool is_lost = std::ranges::count(mine.checks, Status::kDevice, &Finding::exit_status) > 0;
  if (process_group.any(!device.backend || is_lost || mine.interrupt_signal != 0)) {
    return {"all_reduce", report::Outcome::kSkip,
            "not run, since a GPU had failed or was interrupted", if_skipped};
  }
  if (process_group.any(device.gpu && device.gpu->is_mig())) {
    return {"all_reduce", report::Outcome::kSkip, "NCCL does not join MIG instances", if_skipped};
  }
  // NCCL takes seconds to start.
  if (mine.is_quick && floor == 0) {
    return {"all_reduce", report::Outcome::kSkip, "not run with --quick"};
  }
  const size_t bytes = all_reduce_bytes(process_group, *device.backend);
  try {
    const AllReduceTest test = open_probe(device)->all_reduce(
        process_group, device.backend->device().index, bytes / sizeof(float), kAllReduceRepeats);
    return judge_all_reduce(test, bytes, process_group.size(), floor);
  } catch (const Unsupported& lack) {
    return {"all_reduce", report::Outcome::kSkip, lack.what(), if_skipped};
  } catch (const Error& error) {
    return {"all_reduce", report::Outcome::kFail, error.what(), error.status()};
  }
}

std::string findings_message(const Findings& findings) {
  Json checks = Json::array();
  for (const Finding& check : findings.checks) {
    checks.push_back(
        {check.name, check.outcome, check.detail, check.exit_status, check.figures, check.facts});
  }
  return json_text({{"device", record::as_json(findings.device.value_or(record::Device{}))},
                    {"signal", findings.interrupt_signal},
                    {"checks", checks}});
}

Findings read_findings(const std::string& message) {
  const Json json = parse_json(message);
  Findings findings{"validate", {}, record::read_device(json["device"]), json["signal"]};
  for (const Json& check : json["checks"]) {
    Finding& finding =
        findings.checks.emplace_back(Finding{check[0], check[1], check[2], check[3], {}, check[5]});
    for (const Json& figure : check[4]) {
      finding.figures.emplace_back(figure[0],
                                   figure[1].is_number() ? figure[1].get<double>() : NAN);
    }
  }
  return findings;
}

std::string gpu_name(const Findings& findings) {
  return fmt::format("gpu:{}", findings.device.value_or(record::Device{}).index);
}

// Returns zero if the check has no such figure.
double figure_of(const Finding& check, const std::string& key) {
  const auto found = std::ranges::find(check.figures, key, &std::pair<std::string, double>::first);
  return found == check.figures.end() ? 0 : found->second;
}

auto badness(const Finding& check) {
  return std::make_tuple(
      check.outcome == report::Outcome::kFail, check.exit_status != Status::kSuccess,
      check.outcome == report::Outcome::kWarn, check.outcome == report::Outcome::kSkip,
      -figure_of(check, "share"), -figure_of(check, "bus_bytes_per_sec"));
}

Finding worst_of(const std::vector<Findings>& devices, size_t position) {
  const auto check_of = [&](const Findings& one) -> const Finding& {
    return one.checks.at(position);
  };
  const Findings& worst = *std::ranges::max_element(
      devices, {}, [&](const Findings& one) { return badness(check_of(one)); });
  Finding merged = check_of(worst);
  std::vector<std::string> others;
  bool all_say_so = true;
  for (const Findings& one : devices) {
    all_say_so = all_say_so && check_of(one).detail == merged.detail;
    if (&one != &worst && check_of(one).outcome == merged.outcome) {
      others.push_back(gpu_name(one));
    }
  }
  if (!all_say_so) {
    const bool names_others = !others.empty() && merged.outcome != report::Outcome::kPass;
    merged.detail =
        fmt::format("{}{}: {}", gpu_name(worst),
                    names_others ? " (and " + join(others, ", ") + ")" : "", merged.detail);
  }
  return merged;
}

double burn_in_rate(const Findings& findings) {
  const auto check = std::ranges::find(findings.checks, "burn_in", &Finding::name);
  return check == findings.checks.end() ? 0 : figure_of(*check, "flops_per_sec");
}

// Compares the burn-in speeds of GPUs of the same kind. Training runs at the pace of the slowest
// GPU, and a card that is hotter than the others shows here.
Finding judge_likeness(const std::vector<Findings>& devices) {
  Finding finding{"alike", report::Outcome::kSkip,
                  "no two GPUs of one kind came through the burn-in"};
  double least = INFINITY;
  for (const Findings& one : devices) {
    for (const Findings& twin : devices) {
      const double share = burn_in_rate(one) / burn_in_rate(twin);
      if (&one != &twin && one.device->name == twin.device->name && share > 0 && share < least) {
        least = share;
        finding = {"alike",
                   share >= kMinShareOfTwin ? report::Outcome::kPass : report::Outcome::kWarn,
                   fmt::format("with all under load, the slowest, {}, ran at {:.0f}% of {}",
                               gpu_name(one), 100 * share, gpu_name(twin)),
                   Status::kSuccess,
                   {{"slowest_over_fastest", share}},
                   {{"slowest", gpu_name(one)}}};
      }
    }
  }
  return finding;
}

}  // namespace

void barrier_at(ProcessGroup& process_group, Stage stage) {
  barrier_in_turn(process_group, stage, 0);
}

void take_turn_at(ProcessGroup& process_group, Stage stage) {
  barrier_in_turn(process_group, stage, process_group.rank());
}

Findings finish_together(ProcessGroup& process_group, int gpu_index, const ChosenDevice& device,
                         Findings mine, double min_bus_bytes_per_sec) {
  barrier_at(process_group, Stage::kEnd);
  mine.checks.push_back(try_all_reduce(process_group, device, mine, min_bus_bytes_per_sec));
  mine.device = mine.device.value_or(record::Device{.kind = "gpu", .index = gpu_index});
  std::vector<Findings> devices;
  std::ranges::transform(process_group.all_gather(findings_message(mine)),
                         std::back_inserter(devices), read_findings);
  Findings all = merge_findings(std::move(devices));
  all.is_quick = mine.is_quick;
  return all;
}

Findings merge_findings(std::vector<Findings> devices) {
  Findings all{"validate", {}, devices[0].device};
  for (size_t position = 0; position < devices[0].checks.size(); ++position) {
    all.checks.push_back(worst_of(devices, position));
  }
  all.checks.push_back(judge_likeness(devices));
  all.interrupt_signal =
      std::ranges::max(devices, {}, &Findings::interrupt_signal).interrupt_signal;
  all.devices = std::move(devices);
  return all;
}

}  // namespace cnnbench
