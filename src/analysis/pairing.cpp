#include "analysis/pairing.h"

#include <algorithm>
#include <list>
#include <map>
#include <tuple>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

using enum record::Aspect;

constexpr int kMaxTries = 16;

struct Unpaired {
  const Series* series;
  std::vector<std::string> traits;  // the ways in which runs can be alike, the most important first
};

Unpaired with_traits(const Series& series) {
  const Record& run = series.example();
  Unpaired item{&series};
  for (const record::Facet& facet : facets(run, {kMethod, kHardware, kHost})) {
    // TF32 is how newer cards run fp32, so it is nearer to that than any other precision is.
    if (facet.key == std::string_view("precision")) {
      item.traits.push_back(facet.text == "tf32" ? "fp32" : facet.text);
    }
    item.traits.push_back(facet.text);
  }
  item.traits.push_back(work_key(run));
  return item;
}

// Configurations that may have done the same work.
struct Group {
  std::vector<const Unpaired*> base, now;
};

class Pairing {
 public:
  Pairing(const std::vector<Series>& base, const std::vector<Series>& now)
      : base_(base), now_(now), partners_(base.size()), is_taken_(now.size()) {}

  // The largest batch that fits pairs with another largest batch, and otherwise by its size. A base
  // that has a speed chooses before one that has none.
  std::vector<const Series*> find() {
    for (const bool has_speed : {true, false}) {
      for (const bool as_largest : {true, false}) {
        for (auto& [work, group] : groups(has_speed, as_largest)) {
          pair_within(group, 0);
        }
      }
    }
    return partners_;
  }

 private:
  using Work = std::tuple<std::string, bool, int64_t>;

  std::map<Work, Group> groups(bool has_speed, bool as_largest) {
    std::map<Work, Group> found;
    const auto add = [&](const Series& series, std::vector<const Unpaired*> Group::*side) {
      const record::Config& config = series.example().config;
      if (as_largest && !config.largest_batch) {
        return;
      }
      (found[{config.model, config.forward_only, as_largest ? 0 : config.batch_size}].*side)
          .push_back(&items_.emplace_back(with_traits(series)));
    };
    for (size_t i = 0; i < base_.size(); ++i) {
      if (partners_[i] == nullptr && base_[i].finished.empty() != has_speed) {
        add(base_[i], &Group::base);
      }
    }
    for (size_t i = 0; i < now_.size(); ++i) {
      if (!is_taken_[i]) {
        add(now_[i], &Group::now);
      }
    }
    return found;
  }

  // Those that agree in a trait pair first, by the later traits, and then the rest do. That gives
  // the most alike pairs without looking at every pair.
  void pair_within(Group group, size_t trait) {
    std::erase_if(group.base, [&](const Unpaired* item) {
      return partners_[item->series - base_.data()] != nullptr;
    });
    std::erase_if(group.now,
                  [&](const Unpaired* item) { return is_taken_[item->series - now_.data()]; });
    if (group.base.empty() || group.now.empty()) {
      return;
    }
    if (trait == group.base[0]->traits.size()) {
      pair_in_order(group);
      return;
    }
    std::map<std::string_view, Group> alike;
    for (const auto side : {&Group::base, &Group::now}) {
      for (const Unpaired* item : group.*side) {
        (alike[item->traits[trait]].*side).push_back(item);
      }
    }
    if (alike.size() > 1) {
      for (const auto& [text, part] : alike) {
        pair_within(part, trait + 1);
      }
    }
    pair_within(std::move(group), trait + 1);
  }

  // Only a few are tried, so that thousands of different models with one name take linear time.
  void pair_in_order(const Group& group) {
    std::list<const Unpaired*> waiting(group.now.begin(), group.now.end());
    for (const Unpaired* item : group.base) {
      int tries = 0;
      for (auto other = waiting.begin(); other != waiting.end() && tries < kMaxTries;
           ++other, ++tries) {
        if (work_differences(item->series->example(), (*other)->series->example()).empty()) {
          partners_[item->series - base_.data()] = (*other)->series;
          is_taken_[(*other)->series - now_.data()] = true;
          waiting.erase(other);
          break;
        }
      }
    }
  }

  const std::vector<Series>& base_;
  const std::vector<Series>& now_;
  std::vector<const Series*> partners_;
  std::vector<bool> is_taken_;
  std::list<Unpaired> items_;
};

constexpr int kAnyCard = -1;

// Only runs with the same text need to be compared.
std::string bucket_of(const Record& run, int card) {
  const record::Config& config = run.config;
  return fmt::format("{} {} {} {} {}", config.batch_size, config.device_count(),
                     config.is_independent(), card, config.model);
}

}  // namespace

StandIns::StandIns(const std::vector<Series>& base) {
  for (const Series& series : base) {
    if (!series.finished.empty()) {
      for (const int card : {series.example().device.index, kAnyCard}) {
        by_work_.emplace(bucket_of(series.example(), card), &series);
      }
    }
  }
}

const Series* StandIns::find(const Series& series) const {
  const Record& run = series.example();
  const auto may_equal = [](const auto& a, const auto& b) {
    const std::decay_t<decltype(a)> unstated{};
    return a == b || a == unstated || b == unstated;
  };
  for (const int card : {run.device.index, kAnyCard}) {
    auto [each, end] = by_work_.equal_range(bucket_of(run, card));
    for (int tries = 0; each != end && tries < kMaxTries; ++each, ++tries) {
      const Record& other = each->second->example();
      if (work_differences(run, other).empty() && run.device.is_gpu() == other.device.is_gpu() &&
          may_equal(run.device.name, other.device.name) &&
          may_equal(run.config.precision, other.config.precision) &&
          may_equal(run.config.num_intra_threads, other.config.num_intra_threads)) {
        return each->second;
      }
    }
  }
  return nullptr;
}

std::vector<const Series*> pair_up(const std::vector<Series>& base,
                                   const std::vector<Series>& now) {
  return Pairing(base, now).find();
}

void refuse_different_work(const std::vector<Series>& base, const std::vector<Series>& now) {
  constexpr size_t kMaxPairs = 100'000;
  std::vector<std::string> fewest;
  for (size_t pair = 0; pair < std::min(base.size() * now.size(), kMaxPairs); ++pair) {
    auto differences =
        work_differences(base[pair / now.size()].example(), now[pair % now.size()].example());
    if (fewest.empty() || differences.size() < fewest.size()) {
      fewest = std::move(differences);
    }
  }
  refuse("the base and the new side did different work{}: {}",
         base.size() + now.size() > 2 ? ", even in their most alike runs" : "", join(fewest, ", "));
}

}  // namespace cnnbench::analysis
