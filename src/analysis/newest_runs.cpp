#include "analysis/newest_runs.h"

#include <algorithm>

#include "analysis/machines.h"
#include "analysis/speed_ratio.h"
#include "record/environment.h"

namespace cnnbench::analysis {
namespace {

// A log has no date, so nothing shows that it is old.
bool is_over_a_day_before(const Record& run, const Record& last) {
  const std::optional<int64_t> time = record::unix_seconds(run.environment.date);
  return time && (date_order(run.environment).first != date_order(last.environment).first ||
                  record::unix_seconds(last.environment.date) > *time + record::kSecondsPerDay);
}

Series newest_of(const Series& series, SideKind side) {
  std::vector<const Record*> kept;
  std::map<std::string, const Record*> oldest_kept;
  for (auto [key, name, runs] : runs_by_machine(series.finished)) {
    const Record& last = *runs.back();
    if (side == SideKind::kBase) {
      std::erase_if(runs, [&](const Record* run) {
        return !run->environment.date.empty() &&
               run->environment.libraries != last.environment.libraries;
      });
    }
    for (size_t i = runs.size(); i-- > 0;) {
      if (runs.size() - i <= kUsualRepeats || !is_over_a_day_before(*runs[i], last)) {
        kept.push_back(oldest_kept[key] = runs[i]);
      }
    }
    if (oldest_kept[key] == runs[0]) {
      oldest_kept.erase(key);
    }
  }
  std::ranges::sort(kept);
  Series newest{.older_runs = series.finished.size() - kept.size()};
  for (const Record* run : kept) {
    newest.finished.push_back(*run);
  }
  // A failure counts for as long as a finished run of its date would.
  std::ranges::copy_if(series.unfinished, std::back_inserter(newest.unfinished),
                       [&](const Record& run) {
                         const auto oldest = oldest_kept.find(machine_key(run));
                         return oldest == oldest_kept.end() || run.environment.date.empty() ||
                                run.environment.date >= oldest->second->environment.date;
                       });
  return newest;
}

}  // namespace

std::vector<Series> newest_runs(const std::vector<Series>& all, SideKind side) {
  std::vector<Series> newest(all.size());
  std::ranges::transform(all, newest.begin(),
                         [&](const Series& series) { return newest_of(series, side); });
  return newest;
}

bool has_trusted_date(const Record& run) {
  return record::unix_seconds(run.environment.date) && !record::is_in_future(run.environment.date);
}

void Schedule::add(const Record& run) {
  if (has_trusted_date(run)) {
    const int64_t time = *record::unix_seconds(run.environment.date);
    times_.insert(time);
    days_.insert(time / record::kSecondsPerDay);
  }
}

// A job is overdue after 1.5 times its longest recent pause, which counts as a day at least. So a
// nightly job is overdue on the second night without it. The last seven days on which it ran hold a
// weekend, but no holiday of long ago.
bool Schedule::is_overdue_at(int64_t now) const {
  constexpr int kRecentDays = 7;
  if (times_.empty()) {
    return false;
  }
  const int64_t day = *std::prev(days_.end(), std::min<int64_t>(kRecentDays, std::ssize(days_)));
  int64_t pause = record::kSecondsPerDay;
  for (auto time = times_.lower_bound(day * record::kSecondsPerDay); *time != last(); ++time) {
    pause = std::max(pause, *std::next(time) - *time);
  }
  return now > last() + pause * 3 / 2;
}

}  // namespace cnnbench::analysis
