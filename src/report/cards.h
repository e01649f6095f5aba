#pragma once

#include <map>

#include "report/summary.h"
#include "text/table.h"

// Answers "which card, and by how much?" from the rows of a report.
namespace cnnbench::report {

// The work, as in "resnet50, batch 32", and the precision.
using Configuration = std::pair<std::string, std::string>;

// A card against the reference card, as geometric means over the configurations that both ran.
struct Lead {
  double ratio = 1;
  size_t configurations = 0;
  // A key reads "fp16", or "tf32 against fp32". In this order the more exact precisions are first.
  std::map<std::string, double, std::greater<>> by_precision{};
  std::optional<double> per_joule{};
};

// A kind of device, with the median over its machines for each configuration.
struct CardSpeeds {
  std::string name;
  bool is_gpu = false;
  std::map<Configuration, double> images_per_sec{};
  std::map<Configuration, double> images_per_joule{};
  std::optional<Lead> lead{};  // absent if it has no work in common with the reference
};

// Pairs equal precisions, and else tf32 with fp32, which are the defaults of new and old cards.
// Cards that share neither pair by the work alone.
std::vector<std::pair<Configuration, Configuration>> common_work(const CardSpeeds& card,
                                                                 const CardSpeeds& reference);

struct Standings {
  // The fastest is first. A card's place here is also its colour, on the page and in the chart.
  std::vector<CardSpeeds> cards{};
  std::optional<size_t> reference{};  // the slowest card, if another can be compared with it
  // These say which card is faster and by how much, and how that was found. They are empty without
  // a reference.
  std::string answer{};
  std::string method{};
};

// Only runs on one device count. CPUs are compared only if there are not two kinds of GPU.
Standings rank_cards(const std::vector<Summary>& rows);

// Returns a table of the leads, or "" if there is no reference.
std::string standings_text(const Standings& standings, std::string (*print)(const Table&));

}  // namespace cnnbench::report
