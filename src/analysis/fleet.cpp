#include "analysis/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <ctime>
#include "analysis/machines.h"
#include "analysis/series.h"
#include "analysis/speed_ratio.h"
#include "record/environment.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

// A run or a verdict. It points into what judge_fleet was given.
struct FleetEvent {
  const record::Device& device;
  const record::Environment& environment;
  const record::Record* run = nullptr;
  const record::MachineVerdict* verdict = nullptr;
};

using Events = std::vector<const FleetEvent*>;
using MachineEvents = OfMachine<FleetEvent>;

// Lower is worse. An outlier comes between a verdict that is not a pass and a warning.
int standing_of(const record::Judgement& verdict, bool is_outlier = false) {
  if (!verdict.verdict.empty() && verdict.verdict != "pass") {
    return verdict.verdict == "fail" ? 0 : 1;
  }
  return is_outlier ? 2 : (verdict.cause.empty() ? 4 : 3);
}

// Returns "" for a verdict or a run that got no device, which is then of the whole machine.
std::string card_of(const FleetEvent& event) {
  return event.device.name.empty() ? ""
                                   : fmt::format("{} {}", event.device.uuid, event.device.index);
}

// `events` are oldest first. The cards of a labelled machine have a verdict each, of which the
// worst counts. A later verdict replaces one that names no card, and a later run of the same work
// replaces a run that failed.
record::Judgement current_verdict(const Events& events) {
  struct Dated {
    record::Judgement verdict;
    std::string date;
  };
  std::map<std::string, std::map<std::string, Dated>> by_card_and_work;
  for (const FleetEvent* event : events) {
    const std::string& date = event->environment.date;
    // What is dated in the future neither replaces the rest nor is replaced by it.
    const std::string era = record::is_in_future(date) ? "future" : "";
    auto& of_no_card = by_card_and_work[era];
    auto& own = by_card_and_work[era + card_of(*event)];
    if (event->verdict != nullptr) {
      std::erase_if(of_no_card, [&](const auto& earlier) { return earlier.second.date < date; });
      own = {{"", {event->verdict->judgement, date}}};
      continue;
    }
    const Record* run = event->run;
    const std::string work = run->config.model == record::kUnknownModel
                                 ? run->config.model
                                 : work_label(run->config) + ", " + run->config.precision;
    if (run->failure && !is_beyond_device(*run)) {
      own[work] = {{"fail", work_label(run->config) + " " + unfinished_reason(*run), "a run"},
                   date};
    } else if (run->complete) {
      for (auto* failures : {&own, &of_no_card}) {
        for (const std::string& replaced : {work, std::string(record::kUnknownModel)}) {
          if (const auto found = failures->find(replaced);
              found != failures->end() && found->second.date < date) {
            failures->erase(found);
          }
        }
      }
    }
  }
  record::Judgement worst;
  for (const auto& [card, by_work] : by_card_and_work) {
    for (const auto& [work, dated] : by_work) {
      if (worst.verdict.empty() || standing_of(dated.verdict) < standing_of(worst)) {
        worst = dated.verdict;
      }
    }
  }
  return worst;
}

// A host whose driver is broken names no card. What it says then goes to the rows of its cards.
std::vector<MachineEvents> machines_of(const std::vector<FleetEvent>& events) {
  std::vector<MachineEvents> machines = runs_by_machine(events);
  std::map<std::string, std::vector<MachineEvents*>> cards_by_host;
  for (MachineEvents& machine : machines) {
    if (machine.key.starts_with("card ")) {
      cards_by_host["host " + machine.runs.back()->environment.host].push_back(&machine);
    }
  }
  for (MachineEvents& host : machines) {
    const std::vector<MachineEvents*>& cards = cards_by_host[host.key];
    std::erase_if(host.runs, [&](const FleetEvent* run) {
      if (!card_of(*run).empty()) {
        return false;
      }
      for (MachineEvents* card : cards) {
        card->runs.push_back(run);
      }
      return !cards.empty();
    });
  }
  std::erase_if(machines, [](const auto& one) { return one.key.empty() || one.runs.empty(); });
  for (MachineEvents& machine : machines) {
    std::ranges::stable_sort(machine.runs, {},
                             [](const FleetEvent* run) { return date_order(run->environment); });
  }
  return machines;
}

// The work's label, and all else that must be equal for two speeds to be comparable.
using LikeWork = std::tuple<std::string, std::string, int, bool, std::string>;

LikeWork like_work(const Record& run) {
  const record::Config& config = run.config;
  const std::string batch = config.largest_batch ? "max" : std::to_string(config.batch_size);
  return {fmt::format("{}, batch {}, {}", model_label(config), batch, config.precision),
          card_label(run), config.device_count(), config.is_independent(),
          key_of(run, {record::Aspect::kGraph})};
}

// Only a card's newest runs count, so that its history does not hide a fault. A machine is as slow
// as its slowest card. Two slow runs in a row are no strays, so the better of the newest two is a
// limit too.
std::map<LikeWork, double> current_speeds(const Events& events) {
  std::map<std::pair<LikeWork, int>, std::vector<double>> by_card;
  for (auto event = events.rbegin(); event != events.rend(); ++event) {
    if (const Record* run = (*event)->run; run != nullptr && run->complete && !run->failure) {
      std::vector<double>& speeds = by_card[{like_work(*run), run->device.index}];
      if (speeds.size() < kUsualRepeats) {
        speeds.push_back(run->images_per_sec);
      }
    }
  }
  std::map<LikeWork, double> slowest;
  for (const auto& [work_and_card, speeds] : by_card) {
    double& speed = slowest.emplace(work_and_card.first, INFINITY).first->second;
    speed = std::min(
        {speed, typical_speed(speeds), std::max(speeds[0], speeds[speeds.size() > 1 ? 1 : 0])});
  }
  return slowest;
}

std::string cards_of(const Events& events) {
  std::set<std::string> cards;
  for (const FleetEvent* event : events) {
    if (!event->device.name.empty()) {
      cards.insert(event->device.name);
    }
  }
  return join({cards.begin(), cards.end()}, " + ");
}

std::string date_warning(const Events& events) {
  constexpr int64_t kMaxAgeDays = 30;
  if (const std::string& date = events[0]->environment.date; record::is_in_future(date)) {
    return "a file is dated in the future, " + date.substr(0, 10);
  }
  const int64_t now = std::time(nullptr);
  const int64_t days = (now - record::unix_seconds(events.back()->environment.date).value_or(now)) /
                       record::kSecondsPerDay;
  return days > kMaxAgeDays ? fmt::format("{} days old", with_commas(days)) : "";
}

// A median says little if the machine has no peers, or if most of them are slow.
void weigh_speed(Machine& machine, const MachineSpeed& speed, bool has_like_cards) {
  const double loss = machine.device.kind == "cpu" ? kCpuOutlierLoss : kGpuOutlierLoss;
  const std::string median =
      fmt::format("the median of {} like machines, {:.1f} images/sec, in {}", speed.like_machines,
                  speed.median_images_per_sec, speed.work);
  machine.is_outlier = speed.ratio() < 1 - loss;
  if (machine.is_outlier) {
    machine.doubt = fmt::format("{:.0f}% below {}", 100 * (1 - speed.ratio()), median);
  } else if (speed.ratio() * (1 - loss) > 1 + loss) {
    machine.doubt = fmt::format("{:.0f}% above {}, so most of them may be slow",
                                100 * (speed.ratio() - 1), median);
  } else if (speed.like_machines == 1 && has_like_cards) {
    machine.doubt = "not compared, since no like machine ran " + speed.work;
  }
}

auto rank_of(const Machine& machine) {
  return std::make_tuple(
      std::min(standing_of(machine.verdict, machine.is_outlier), machine.doubt.empty() ? 4 : 3),
      machine.speed ? machine.speed->ratio() : 1, machine.name);
}

}  // namespace

std::string Machine::cause() const {
  if (doubt.empty() || standing_of(verdict) < 2) {
    return verdict.cause;
  }
  return doubt + (verdict.cause.empty() ? "" : "; " + verdict.cause);
}

std::vector<Machine> judge_fleet(const std::vector<Record>& runs,
                                 const std::vector<record::MachineVerdict>& verdicts) {
  std::vector<FleetEvent> events;
  events.reserve(runs.size() + verdicts.size());
  for (const Record& run : runs) {
    events.push_back({run.device, run.environment, &run});
  }
  for (const record::MachineVerdict& verdict : verdicts) {
    events.push_back({verdict.device, verdict.environment, nullptr, &verdict});
  }
  std::vector<Machine> fleet;
  std::map<LikeWork, std::vector<std::pair<size_t, double>>> speeds_by_work;
  for (const MachineEvents& machine : machines_of(events)) {
    for (const auto& [work, speed] : current_speeds(machine.runs)) {
      speeds_by_work[work].emplace_back(fleet.size(), speed);
    }
    const auto& [device, environment, run, verdict] = *machine.runs.back();
    fleet.push_back({machine.name, cards_of(machine.runs), environment, device,
                     run != nullptr ? run->watts : std::nullopt,
                     run != nullptr ? run->temperature_c : verdict->temperature_c,
                     current_verdict(machine.runs)});
    fleet.back().date_warning = date_warning(machine.runs);
  }
  for (const auto& [work, members] : speeds_by_work) {
    std::vector<double> speeds(members.size());
    std::ranges::transform(members, speeds.begin(), &std::pair<size_t, double>::second);
    const double median = typical_speed(speeds);
    for (const auto& [index, images_per_sec] : members) {
      const MachineSpeed speed{std::get<0>(work), images_per_sec, median, members.size()};
      const auto order = [](const MachineSpeed& one) {
        return std::make_pair(one.like_machines == 1, one.ratio());
      };
      Machine& machine = fleet[index];
      if (!machine.speed || order(speed) < order(*machine.speed)) {
        machine.speed = speed;
      }
    }
  }
  std::map<std::string, int> timed_by_card;
  for (const Machine& machine : fleet) {
    timed_by_card[machine.card] += machine.speed ? 1 : 0;
  }
  for (Machine& machine : fleet) {
    if (const std::optional<MachineSpeed> speed = machine.speed) {
      weigh_speed(machine, *speed, timed_by_card[machine.card] > 2);
    }
  }
  std::ranges::sort(fleet, {}, rank_of);
  return fleet;
}

}  // namespace cnnbench::analysis
