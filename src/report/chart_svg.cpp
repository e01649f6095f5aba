#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "error/error.h"
#include "report/report.h"
#include "report/table_formats.h"

// Draws the chart of `report --svg`. It has a white ground of its own, so that it reads on any
// page.
namespace cnnbench::report {
namespace {

constexpr double kChartWidth = 960;
constexpr double kChartMargin = 36;
constexpr double kChartRight = kChartWidth - kChartMargin;
// These are the page's light colours.
constexpr std::array kCardColours = {"#2563d9", "#d96a14", "#11896b", "#9a4bcf",
                                     "#cc3d68", "#8a7a0b", "#1389ab", "#6b7485"};
constexpr const char* kInk = "#171b22";
constexpr const char* kSoftInk = "#5a6373";
constexpr const char* kGridLine = "#e2e5eb";
constexpr const char* kAlarm = "#c62828";
constexpr size_t kMaxChartWorks = 24;
constexpr size_t kMaxChartPrecisions = 4;

struct Type {
  double size = 13;
  const char* colour = kInk;
  const char* anchor = "start";
  int weight = 400;
};

// No font is at hand to measure, so a letter counts as this fraction of its size.
constexpr double kLetterWidth = 0.6;

class Drawing {
 public:
  double y = kChartMargin;  // the top of what is drawn next

  // A text that is longer than `room` is set smaller, and cut short if that is not enough.
  void text(double x, double baseline, const std::string& words, Type type,
            double room = kChartRight - kChartMargin) {
    const double size = std::clamp(room / kLetterWidth / (words.size() + 1), 9.0, type.size);
    const auto letters = static_cast<size_t>(room / kLetterWidth / size);
    body_ += fmt::format(
        R"(<text x="{:.1f}" y="{:.1f}" font-size="{:.1f}" fill="{}" text-anchor="{}" font-weight="{}">{}</text>)"
        "\n",
        x, baseline, size, type.colour, type.anchor, type.weight,
        xml_escaped(words.size() > letters ? fmt::format("{:.{}}...", words, letters - 3) : words));
  }

  void line_of_text(const std::string& words, Type type) {
    y += 1.5 * type.size;
    text(kChartMargin, y - 0.4 * type.size, words, type);
  }

  void box(double x, double top, double width, double height, const char* colour) {
    body_ += fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}"/>)"
                         "\n",
                         x, top, width, height, colour);
  }

  void legend(const std::vector<std::pair<std::string, const char*>>& entries) {
    double x = kChartMargin;
    y += 26;
    for (const auto& [name, colour] : entries) {
      const double width = std::min(kLetterWidth * 14 * (name.size() + 1), 420.0);
      if (x + width > kChartRight) {
        x = kChartMargin;
        y += 22;
      }
      box(x, y - 11, 12, 12, colour);
      text(x + 18, y, name, {14}, width);
      x += width + 40;
    }
  }

  std::string finish(const std::string& title, const std::string& footnote) {
    y += 14;
    line_of_text(footnote, {12, kSoftInk});
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1:.0f}" viewBox="0 0 {0} {1:.0f}" role="img" font-family="Inter, 'Segoe UI', Helvetica, Arial, sans-serif">)"
        "\n<title>{2}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{3}</svg>\n",
        kChartWidth, y + kChartMargin - 10, xml_escaped(title), body_);
  }

 private:
  std::string body_;
};

constexpr Type kTitle{26, kInk, "start", 700};
constexpr Type kSubtitle{15, kSoftInk};

std::string bar_figure(double speed) {
  return speed < 99.9 ? fmt::format("{:#.3g}", speed) : with_commas(std::llround(speed));
}

// Lists each work once, with the batches of a model in rising order.
std::vector<std::string> works_of(const std::vector<CardSpeeds>& cards) {
  std::set<std::tuple<std::string, size_t, std::string>> ordered;
  for (const CardSpeeds& card : cards) {
    for (const auto& [configuration, speed] : card.images_per_sec) {
      const std::string& work = configuration.first;
      ordered.emplace(work.substr(0, work.rfind(' ')), work.size(), work);
    }
  }
  std::vector<std::string> works(ordered.size());
  std::ranges::transform(ordered, works.begin(), [](const auto& one) { return std::get<2>(one); });
  return works;
}

// The more exact precision comes first.
std::vector<std::string> precisions_of(const std::vector<CardSpeeds>& cards) {
  std::set<std::pair<size_t, std::string>> ordered;
  for (const CardSpeeds& card : cards) {
    for (const auto& [configuration, speed] : card.images_per_sec) {
      ordered.emplace(std::string_view("fp64 fp32 tf32 fp16 bf16").find(configuration.second),
                      configuration.second);
    }
  }
  std::vector<std::string> precisions(ordered.size());
  std::ranges::transform(ordered, precisions.begin(), &std::pair<size_t, std::string>::second);
  precisions.resize(std::min(precisions.size(), kMaxChartPrecisions));
  return precisions;
}

// Draws a row with a panel for each precision. All bars of the row have one scale.
void draw_work(Drawing& drawing, const std::string& work, const std::vector<CardSpeeds>& cards,
               const std::vector<std::string>& precisions, const CardSpeeds* reference,
               double first_x, double panel_width) {
  constexpr double kBarPitch = 18;
  const auto speed_of = [&](const CardSpeeds& card, const std::string& precision) {
    const auto found = card.images_per_sec.find({work, precision});
    return found == card.images_per_sec.end() ? 0 : found->second;
  };
  double fastest = 0;
  for (const CardSpeeds& card : cards) {
    for (const std::string& precision : precisions) {
      fastest = std::max(fastest, speed_of(card, precision));
    }
  }
  const double height = kBarPitch * cards.size() + 14;
  drawing.box(kChartMargin, drawing.y, kChartRight - kChartMargin, 1, kGridLine);
  drawing.text(kChartMargin, drawing.y + height / 2 + 5, work, {14}, first_x - kChartMargin - 8);
  for (size_t panel = 0; panel < precisions.size(); ++panel) {
    const double base = reference != nullptr ? speed_of(*reference, precisions[panel]) : 0;
    for (size_t i = 0; i < cards.size(); ++i) {
      const double speed = speed_of(cards[i], precisions[panel]);
      const double x = first_x + panel * panel_width;
      const double top = drawing.y + 9 + i * kBarPitch;
      if (speed > 0) {
        const double length = std::max((panel_width - 108) * speed / fastest, 1.0);
        const bool has_ratio = base > 0 && cards[i].name != reference->name;
        drawing.box(x, top, length, 14, kCardColours[i]);
        drawing.text(
            x + length + 6, top + 11.5,
            bar_figure(speed) + (has_ratio ? fmt::format(" ({:.2f}\u00d7)", speed / base) : ""),
            {12, has_ratio ? kInk : kSoftInk, "start", has_ratio ? 600 : 400});
      }
    }
  }
  drawing.y += height;
}

std::string range_sentence(const CardPairs& paired) {
  const auto [least, most] = std::ranges::minmax(paired.pairs, {}, &CardPair::ratio);
  return "In " + paired.modes +
         (paired.pairs.size() > 1
              ? fmt::format(", from {:.2f}\u00d7 to {:.2f}\u00d7", least.ratio(), most.ratio())
              : "");
}

std::string cards_chart(const Report& report, const std::string& warning) {
  const Standings& standings = report.standings;
  constexpr double kFirstPanelX = 226;
  std::vector<CardSpeeds> cards = standings.cards;
  const CardSpeeds* reference =
      standings.reference ? &standings.cards[*standings.reference] : nullptr;
  std::erase_if(cards, [&](const CardSpeeds& card) { return reference != nullptr && !card.lead; });
  cards.resize(std::min(cards.size(), kCardColours.size()));
  std::vector<std::string> works = works_of(cards);
  const size_t left_out = works.size() - std::min(works.size(), kMaxChartWorks);
  works.resize(works.size() - left_out);
  const std::vector<std::string> precisions = precisions_of(cards);

  Drawing drawing;
  const std::string title = reference != nullptr ? standings.answer : "Images per second";
  drawing.line_of_text(title, kTitle);
  if (!warning.empty()) {
    drawing.line_of_text(warning, kSubtitle);
  }
  if (const std::optional<Lead>& lead = cards[0].lead; lead && reference != nullptr) {
    std::vector<std::string> parts;
    for (const auto& [precision, ratio] : lead->by_precision) {
      parts.push_back(fmt::format("{:.2f}\u00d7 in {}", ratio, precision));
    }
    if (lead->per_joule) {
      parts.push_back(fmt::format("{:.2f}\u00d7 the images per joule", *lead->per_joule));
    }
    if (const CardPairs paired = pair_cards(report); !paired.pairs.empty()) {
      drawing.line_of_text(range_sentence(paired), {17});
    }
    drawing.line_of_text(join(parts, " \u00b7 "), {17});
    drawing.line_of_text(standings.method, kSubtitle);
  }
  std::vector<std::pair<std::string, const char*>> entries(cards.size());
  for (size_t i = 0; i < cards.size(); ++i) {
    entries[i] = {cards[i].name, kCardColours[i]};
  }
  drawing.legend(entries);
  drawing.y += 40;
  const double panel_width = (kChartRight - kFirstPanelX) / precisions.size();
  drawing.text(kChartMargin, drawing.y - 8, "Images/sec", {13, kSoftInk});
  for (size_t panel = 0; panel < precisions.size(); ++panel) {
    drawing.text(kFirstPanelX + panel * panel_width, drawing.y - 8, precisions[panel],
                 {14, kInk, "start", 700}, panel_width);
  }
  for (const std::string& work : works) {
    draw_work(drawing, work, cards, precisions, reference, kFirstPanelX, panel_width);
  }
  return drawing.finish(
      title, "cnnbench: the medians of the runs. Each row has its own scale." +
                 (left_out > 0 ? fmt::format(" {} more rows are not shown.", left_out) : ""));
}

// Draws a column for each machine, slowest first, as a share of the median of its kind.
std::string fleet_chart(const std::vector<analysis::Machine>& machines, const std::string& card,
                        const std::string& warning) {
  constexpr double kLeft = kChartMargin + 44;
  constexpr double kHeight = 260;
  std::vector<std::pair<double, bool>> columns;
  size_t unsound = 0;
  for (const analysis::Machine& machine : machines) {
    const bool passes = machine.verdict.verdict.empty() || machine.verdict.verdict == "pass";
    unsound += passes && !machine.is_outlier ? 0 : 1;
    columns.emplace_back(machine.speed ? machine.speed->ratio() : 0, passes && !machine.is_outlier);
  }
  std::ranges::sort(columns);
  const double top_ratio = std::clamp(columns.back().first, 1.1, 2.0);

  const bool has_doubts =
      !warning.empty() || std::ranges::any_of(machines, [](const auto& machine) {
        return !machine.doubt.empty() || !machine.date_warning.empty();
      });
  Drawing drawing;
  const std::string count = with_commas(std::ssize(machines));
  const std::string all_well = has_doubts
                                   ? "No outlier among " + count + " machines, but read the report"
                                   : "All " + count + " machines keep pace";
  const std::string title = unsound == 0 ? all_well
                                         : fmt::format("{} of {} machines {} attention", unsound,
                                                       count, unsound == 1 ? "needs" : "need");
  drawing.line_of_text(title, kTitle);
  if (!warning.empty()) {
    drawing.line_of_text(warning, kSubtitle);
  }
  drawing.line_of_text(card + ": each machine's speed, as a share of the median", kSubtitle);
  drawing.legend(
      {{"within the usual range", kCardColours[0]}, {"an outlier, or did not pass", kAlarm}});
  const double bottom = drawing.y += 24 + kHeight;
  const auto level = [&](double ratio) {
    return bottom - kHeight * std::min(ratio / top_ratio, 1.0);
  };
  for (int percent = 0; percent <= 100 * top_ratio; percent += 25) {
    drawing.box(kLeft, level(percent / 100.0), kChartRight - kLeft, 1, kGridLine);
    drawing.text(kLeft - 8, level(percent / 100.0) + 4, fmt::format("{}%", percent),
                 {12, kSoftInk, "end"});
  }
  const double pitch = (kChartRight - kLeft) / columns.size();
  const double width = pitch > 4 ? std::min(0.75 * pitch, 60.0) : pitch + 0.3;
  for (const bool is_sound_pass : {true, false}) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto [ratio, is_sound] = columns[i];
      const double middle = kLeft + (i + 0.5) * pitch;
      const double top = std::min(level(ratio), bottom - 4);
      if (is_sound != is_sound_pass) {
        continue;
      }
      drawing.box(middle - width / 2, top, is_sound ? width : std::max(width, 2.0), bottom - top,
                  is_sound ? kCardColours[0] : kAlarm);
      if (!is_sound && pitch > 30) {
        drawing.text(middle, top - 6, ratio > 0 ? fmt::format("{:.0f}%", 100 * ratio) : "none",
                     {12, kAlarm, "middle", 600});
      }
    }
  }
  return drawing.finish(title,
                        "cnnbench: each machine at the work in which it is furthest behind.");
}

}  // namespace

std::string chart_svg(const Report& report) {
  const Standings& standings = report.standings;
  if (standings.cards.empty()) {
    refuse("--svg draws the speeds of single devices, and these files have none");
  }
  // A file's name may be a machine's, so the chart only counts them.
  const size_t unreadable = report.unreadable.size();
  const std::string warning =
      unreadable == 0 ? "" : fmt::format("Unreadable files that are left out: {}", unreadable);
  // Several machines for each kind of card are a fleet, whose outliers the cards' medians would
  // hide.
  const size_t kinds = standings.cards.size();
  if (report.machines.size() <= (kinds == 1 ? 1 : 2 * kinds)) {
    return cards_chart(report, warning);
  }
  return fleet_chart(report.machines,
                     kinds == 1 ? standings.cards[0].name : fmt::format("{} kinds of card", kinds),
                     warning);
}

}  // namespace cnnbench::report
