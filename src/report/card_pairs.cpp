#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/statistics.h"
#include "report/report.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using RowsOfCard = std::map<Configuration, std::vector<const Summary*>>;

RowsOfCard rows_of_card(const std::vector<Summary>& rows, const std::string& card) {
  RowsOfCard found;
  for (const Summary& row : rows) {
    const record::Config& config = row.middle->config;
    if (!row.speeds.empty() && config.device_count() == 1 &&
        analysis::card_label(*row.middle) == card) {
      const std::string batch = config.largest_batch ? "max" : std::to_string(config.batch_size);
      found[{analysis::model_label(config) + ", batch " + batch, config.precision}].push_back(&row);
    }
  }
  return found;
}

PairedSide paired_side(const CardSpeeds& card, const Configuration& configuration,
                       const RowsOfCard& rows) {
  const auto known = [](std::optional<double> value) { return value > 0 ? value : std::nullopt; };
  const auto bytes = [&](const Summary* row) { return known(row->middle->peak_memory_bytes); };
  const auto watts = [&](const Summary* row) { return known(row->efficiency.watts); };
  const auto& own = rows.at(configuration);
  return {configuration.second, card.images_per_sec.at(configuration), median_of(own, bytes),
          median_of(own, watts)};
}

std::string mode_of(const record::Config& config) {
  if (config.input_only) {
    return "reading input";
  }
  return config.forward_only ? "inference" : "training";
}

}  // namespace

CardPairs pair_cards(const Report& report) {
  const Standings& standings = report.standings;
  if (!standings.reference) {
    return {};
  }
  const CardSpeeds& reference = standings.cards[*standings.reference];
  const CardSpeeds& card = standings.cards[*standings.reference == 0 ? 1 : 0];
  const RowsOfCard own_rows = rows_of_card(report.rows, card.name);
  const RowsOfCard other_rows = rows_of_card(report.rows, reference.name);
  std::multimap<const Summary*, CardPair> in_row_order;
  std::set<std::string, std::greater<>> modes;
  for (const auto& [own, other] : common_work(card, reference)) {
    const Summary* row = own_rows.at(own)[0];
    modes.insert(mode_of(row->middle->config));
    in_row_order.emplace(row, CardPair{own.first, paired_side(card, own, own_rows),
                                       paired_side(reference, other, other_rows)});
  }
  CardPairs result{.modes = join({modes.begin(), modes.end()}, " and ")};
  for (const auto& [row, pair] : in_row_order) {
    result.pairs.push_back(pair);
  }
  return result;
}

}  // namespace cnnbench::report
