#include "report/cards.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/speed_ratio.h"
#include "analysis/statistics.h"
#include "report/table_formats.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using SpeedLists = std::map<Configuration, std::vector<double>>;

std::map<Configuration, double> medians_of(const SpeedLists& lists) {
  std::map<Configuration, double> medians;
  for (const auto& [configuration, values] : lists) {
    medians[configuration] = analysis::typical_speed(values);
  }
  return medians;
}

std::vector<CardSpeeds> speeds_by_card(const std::vector<Summary>& rows) {
  struct Lists {
    bool is_gpu;
    SpeedLists per_sec, per_joule;
  };
  std::map<std::string, Lists> by_card;
  for (const Summary& row : rows) {
    const record::Config& config = row.middle->config;
    if (row.speeds.empty() || config.device_count() > 1) {
      continue;
    }
    const std::string batch = config.largest_batch ? "max" : std::to_string(config.batch_size);
    const Configuration key{fmt::format("{}, batch {}", analysis::model_label(config), batch),
                            config.precision};
    Lists& lists = by_card[analysis::card_label(*row.middle)];
    lists.is_gpu = row.middle->device.is_gpu();
    std::ranges::copy(row.speeds, std::back_inserter(lists.per_sec[key]));
    if (row.efficiency.images_per_joule) {
      lists.per_joule[key].push_back(*row.efficiency.images_per_joule);
    }
  }
  std::vector<CardSpeeds> cards;
  cards.reserve(by_card.size());
  for (const auto& [name, lists] : by_card) {
    cards.push_back({name, lists.is_gpu, medians_of(lists.per_sec), medians_of(lists.per_joule)});
  }
  return cards;
}

std::optional<Lead> lead_over(const CardSpeeds& card, const CardSpeeds& reference) {
  const auto stated = [](const std::string& precision) {
    return precision.empty() ? "an unstated precision" : precision;
  };
  std::vector<double> ratios;
  std::vector<double> per_joule;
  std::map<std::string, std::vector<double>> by_precision;
  for (const auto& [own, other] : common_work(card, reference)) {
    ratios.push_back(card.images_per_sec.at(own) / reference.images_per_sec.at(other));
    by_precision[stated(own.second) + (own == other ? "" : " against " + stated(other.second))]
        .push_back(ratios.back());
    if (card.images_per_joule.contains(own) && reference.images_per_joule.contains(other)) {
      per_joule.push_back(card.images_per_joule.at(own) / reference.images_per_joule.at(other));
    }
  }
  if (ratios.empty()) {
    return std::nullopt;
  }
  Lead lead{geometric_mean(ratios), ratios.size()};
  for (const auto& [precision, own_ratios] : by_precision) {
    lead.by_precision[precision] = geometric_mean(own_ratios);
  }
  lead.per_joule = per_joule.empty() ? std::nullopt : std::optional(geometric_mean(per_joule));
  return lead;
}

// Orders the cards by their lead over `reference`, which must not be one of them.
void rank_against(std::vector<CardSpeeds>& cards, const CardSpeeds& reference, bool only_gpus) {
  for (CardSpeeds& card : cards) {
    card.lead = card.is_gpu || !only_gpus ? lead_over(card, reference) : std::nullopt;
  }
  std::ranges::stable_sort(cards, std::greater(),
                           [](const CardSpeeds& card) { return card.lead ? card.lead->ratio : 0; });
}

}  // namespace

std::vector<std::pair<Configuration, Configuration>> common_work(const CardSpeeds& card,
                                                                 const CardSpeeds& reference) {
  std::vector<std::pair<Configuration, Configuration>> equal;
  std::vector<std::pair<Configuration, Configuration>> alike;
  for (const auto& [own, speed] : card.images_per_sec) {
    const auto other = reference.images_per_sec.lower_bound({own.first, ""});
    if (reference.images_per_sec.contains(own)) {
      equal.emplace_back(own, own);
    } else if (const Configuration twin{own.first, own.second == "tf32" ? "fp32" : "tf32"};
               own.second.ends_with("32") && reference.images_per_sec.contains(twin) &&
               !card.images_per_sec.contains(twin)) {
      equal.emplace_back(own, twin);
    } else if (other != reference.images_per_sec.end() && other->first.first == own.first) {
      alike.emplace_back(own, other->first);
    }
  }
  return equal.empty() ? alike : equal;
}

// The card that ran the most finds the slowest one, which is then the reference.
Standings rank_cards(const std::vector<Summary>& rows) {
  Standings standings{speeds_by_card(rows)};
  std::vector<CardSpeeds>& cards = standings.cards;
  if (cards.size() < 2) {
    return standings;
  }
  const bool only_gpus = std::ranges::count(cards, true, &CardSpeeds::is_gpu) > 1;
  const auto last_ranked = [&] {
    return static_cast<size_t>(
        std::ranges::count_if(cards, [](const auto& card) { return card.lead.has_value(); }) - 1);
  };
  const CardSpeeds widest = std::ranges::max(cards, {}, [&](const CardSpeeds& card) {
    return card.is_gpu || !only_gpus ? card.images_per_sec.size() : 0;
  });
  rank_against(cards, widest, only_gpus);
  const CardSpeeds slowest = cards[last_ranked()];
  rank_against(cards, slowest, only_gpus);
  if (cards[0].name == slowest.name && last_ranked() == 0) {
    return standings;
  }
  standings.reference = std::ranges::find(cards, slowest.name, &CardSpeeds::name) - cards.begin();
  const CardSpeeds& first = cards[cards[0].name == slowest.name ? 1 : 0];
  const Lead lead = first.lead.value_or(Lead{});
  standings.answer =
      fmt::format("{} is {:.2f} times as fast as {}", first.name, lead.ratio, slowest.name);
  standings.method =
      lead.configurations == 1
          ? "This is the one configuration that both ran."
          : fmt::format("This is the geometric mean of the {} configurations that both ran.",
                        lead.configurations);
  return standings;
}

std::string standings_text(const Standings& standings, std::string (*print)(const Table&)) {
  if (!standings.reference) {
    return "";
  }
  std::set<std::string, std::greater<>> precisions;
  for (const CardSpeeds& card : standings.cards) {
    const Lead lead = card.lead.value_or(Lead{});
    for (const auto& [precision, ratio] : lead.by_precision) {
      precisions.insert(precision);
    }
  }
  Table table{"lr" + std::string(precisions.size() + 2, 'r'), {{"Speed", "Overall"}}};
  table.rows[0].insert(table.rows[0].end(), precisions.begin(), precisions.end());
  table.rows[0].insert(table.rows[0].end(), {"Configurations", "Per joule"});
  const auto times = [](double ratio) { return fmt::format("{:.2f}", ratio); };
  for (const CardSpeeds& card : standings.cards) {
    if (const std::optional<Lead>& lead = card.lead) {
      auto& cells = table.rows.emplace_back(std::vector{card.name, times(lead->ratio)});
      for (const std::string& precision : precisions) {
        const auto found = lead->by_precision.find(precision);
        cells.push_back(found == lead->by_precision.end() ? "-" : times(found->second));
      }
      cells.push_back(std::to_string(lead->configurations));
      cells.push_back(lead->per_joule ? times(*lead->per_joule) : "-");
    }
  }
  drop_empty_columns(table, 2);
  return print(table);
}

}  // namespace cnnbench::report
