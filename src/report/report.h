#pragma once

#include "analysis/fleet.h"
#include "report/cards.h"

// All that `cnnbench report` shows, and each form in which it is written.
namespace cnnbench::report {

struct Report {
  std::vector<Summary> rows;
  Standings standings;
  std::vector<analysis::Machine> machines;
  std::vector<std::string> unreadable;  // a message for each file that was left out

  // Machines with a kind of card each, and no verdict, are only a comparison of cards.
  bool shows_machines() const;
};

// One card's figures for one work, as medians over its machines.
struct PairedSide {
  std::string precision;
  double images_per_sec;
  std::optional<double> peak_memory_bytes;
  std::optional<double> watts;
};

struct CardPair {
  std::string work;
  PairedSide card;
  PairedSide reference;

  double ratio() const { return card.images_per_sec / reference.images_per_sec; }
};

// The configurations behind the lead of the fastest card over the reference card.
struct CardPairs {
  std::vector<CardPair> pairs{};  // empty if there is no reference
  std::string modes{};            // such as "training", or "training and inference"
};

CardPairs pair_cards(const Report& report);

std::string report_text(const Report& report);
std::string report_markdown(const Report& report);
std::string report_json_text(const Report& report);
std::string configurations_csv(const Report& report);
std::string machines_csv(const Report& report);

// Returns a self-contained HTML file.
std::string page_text(const Report& report);

// Returns one chart to post: of the cards or, if there is one kind, of the machines. It names no
// machine. Refuses a report with no speed.
std::string chart_svg(const Report& report);

nlohmann::ordered_json machines_json(const Report& report);
nlohmann::ordered_json cards_json(const Standings& standings);

}  // namespace cnnbench::report
