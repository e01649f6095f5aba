#include "report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "report/table_formats.h"

namespace cnnbench::report {
namespace {

using analysis::Machine;

std::string machine_tally(const std::vector<Machine>& machines) {
  const auto count = [&](const char* verdict) {
    return std::ranges::count(machines, verdict,
                              [](const auto& one) { return one.verdict.verdict; });
  };
  const auto outliers = std::ranges::count(machines, true, &Machine::is_outlier);
  std::vector<std::string> parts;
  for (const auto& [number, word] : {std::pair{count("fail"), "failed"},
                                     {count("incomplete"), "incomplete"},
                                     {count("pass"), "passed"},
                                     {count(""), "without a verdict"}}) {
    if (number > 0) {
      parts.push_back(fmt::format("{} {}", with_commas(number), word));
    }
  }
  return fmt::format("{} machine{}: {}; {} outlier{}", with_commas(std::ssize(machines)),
                     machines.size() == 1 ? "" : "s", join(parts, ", "), outliers,
                     outliers == 1 ? "" : "s");
}

// `cause` is the text of the last column.
Table machines_table(const std::vector<Machine>& machines, const auto& cause) {
  Table table{"lllrrlll",
              {{"Machine", "Card", "Work", "Images/sec", "Of median", "Date", "Verdict", "Cause"}}};
  for (const Machine& machine : machines) {
    const std::optional<analysis::MachineSpeed>& speed = machine.speed;
    table.rows.push_back(
        {machine.name, machine.card, speed ? speed->work : "",
         speed ? speed_text(speed->images_per_sec) : "-",
         speed && speed->like_machines > 1 ? fmt::format("{:.0f}%", 100 * speed->ratio()) : "-",
         machine.environment.date.substr(0, 10) +
             (machine.date_warning.empty() ? "" : " (" + machine.date_warning + ")"),
         machine.verdict.verdict + (machine.verdict.quick ? " (quick)" : ""), cause(machine)});
  }
  // The table of configurations names the work, if there is only one.
  std::set<std::string> works;
  for (const Machine& machine : machines) {
    works.insert(machine.speed ? machine.speed->work : "");
  }
  if (works.size() - works.count("") == 1) {
    table.drop_column(2);
  }
  drop_empty_columns(table, 2);
  return table;
}

std::string short_cause(const Machine& machine) {
  const std::string& checks = machine.verdict.checks;
  const std::string doubt = machine.is_outlier ? "outlier" : "see below";
  return machine.doubt.empty() ? checks : doubt + (checks.empty() ? "" : ", " + checks);
}

// A whole cause is too long for a terminal's table, so the causes follow it.
std::string fleet_text(const Report& report) {
  if (!report.shows_machines()) {
    return "";
  }
  std::string causes;
  for (const Machine& machine : report.machines) {
    causes +=
        machine.cause().empty() ? "" : wrapped(printable(machine.name) + ": ", machine.cause());
  }
  return terminal_text(machines_table(report.machines, short_cause)) + "\n" + causes +
         (causes.empty() ? "" : "\n") + machine_tally(report.machines) + "\n";
}

Json machine_json(const Machine& machine) {
  const std::optional<analysis::MachineSpeed>& speed = machine.speed;
  const std::string& verdict = machine.verdict.verdict;
  return {{"name", machine.name},
          {"verdict", verdict.empty() ? Json() : Json(verdict)},
          {"outlier", machine.is_outlier},
          {"cause", machine.cause()},
          {"checks", machine.verdict.checks},
          {"quick", machine.verdict.quick},
          {"card", machine.card},
          {"host", machine.environment.host},
          {"uuid", machine.device.uuid},
          {"date", machine.environment.date},
          {"work", speed ? Json(speed->work) : Json()},
          {"images_per_sec", speed ? Json(speed->images_per_sec) : Json()},
          {"median_images_per_sec", speed ? Json(speed->median_images_per_sec) : Json()},
          {"like_machines", speed ? Json(speed->like_machines) : Json()},
          {"watts", json_or_null(machine.watts)},
          {"temperature_c", json_or_null(machine.temperature_c)},
          {"date_warning", machine.date_warning}};
}

std::string left_out_text(const Report& report, std::string (*line)(const std::string&)) {
  std::string text;
  for (const std::string& message : report.unreadable) {
    text += line("Left out " + message) + "\n";
  }
  return text;
}

// A file that was left out has a row with nothing but its message, in `column`.
std::string csv_with_left_out(Table table, const Report& report, const char* column) {
  const auto place = std::ranges::find(table.rows[0], column) - table.rows[0].begin();
  for (const std::string& message : report.unreadable) {
    table.rows.emplace_back(table.alignment.size())[place] = "left out " + message;
  }
  return csv_text(table);
}

// Joins the parts that are not empty, with a blank line between them.
std::string paragraphs(std::vector<std::string> parts) {
  std::erase(parts, "");
  return join(parts, "\n");
}

}  // namespace

bool Report::shows_machines() const {
  return machines.size() > std::max<size_t>(standings.cards.size(), 1) ||
         std::ranges::any_of(machines, [](const Machine& machine) {
           return !machine.verdict.verdict.empty() ||
                  (machine.speed && machine.speed->like_machines > 1);
         });
}

std::string report_text(const Report& report) {
  return paragraphs(
      {standings_text(report.standings, terminal_text),
       report.rows.empty() ? "" : summary_table_text(report.rows), fleet_text(report),
       left_out_text(report, [](const std::string& line) { return printable(line); })});
}

std::string report_markdown(const Report& report) {
  return paragraphs({standings_text(report.standings, markdown_text),
                     report.rows.empty() ? "" : summary_markdown(report.rows),
                     report.shows_machines() ? markdown_text(machines_table(
                                                   report.machines, std::mem_fn(&Machine::cause)))
                                             : "",
                     left_out_text(report, [](const std::string& line) {
                       return "- " + markdown_escaped(line);
                     })});
}

Json machines_json(const Report& report) {
  Json list = Json::array();
  std::ranges::transform(report.machines, std::back_inserter(list), machine_json);
  return list;
}

Json cards_json(const Standings& standings) {
  Json list = Json::array();
  for (const CardSpeeds& card : standings.cards) {
    const Lead lead = card.lead.value_or(Lead{});
    const bool is_compared = card.lead && standings.reference;
    list.push_back({{"name", card.name},
                    {"reference", standings.reference == list.size()},
                    {"overall_ratio", is_compared ? Json(lead.ratio) : Json()},
                    {"configurations", lead.configurations},
                    {"ratio_by_precision", lead.by_precision},
                    {"images_per_joule_ratio", json_or_null(lead.per_joule)}});
  }
  return list;
}

std::string report_json_text(const Report& report) {
  return json_text({{"format", record::kFormat},
                    {"configurations", summaries_json(report.rows)},
                    {"cards", cards_json(report.standings)},
                    {"machines", machines_json(report)},
                    {"unreadable", report.unreadable}});
}

std::string machines_csv(const Report& report) {
  return csv_with_left_out(table_of_objects(machine_json({}), machines_json(report)), report,
                           "cause");
}

std::string configurations_csv(const Report& report) {
  const analysis::Series blank{{record::Record{}}, {}};
  return csv_with_left_out(
      table_of_objects(summary_json({&blank, &blank.example()}), summaries_json(report.rows)),
      report, "remark");
}

}  // namespace cnnbench::report
