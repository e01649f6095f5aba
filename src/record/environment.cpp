#include "record/environment.h"

#include <fmt/chrono.h>

#include <ctime>

#include <iomanip>
#include <sstream>
#include "os/host.h"
#include "os/version.h"

namespace cnnbench::record {
namespace {

std::string date_text(std::time_t time) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(time));
}

}  // namespace

Environment this_environment(const std::string& label) {
  return {.cnnbench = os::version(),
          .host_cpu = os::cpu_name(),
          .operating_system = os::operating_system(),
          .date = date_text(std::time(nullptr)),
          .host = label.empty() ? os::host_name() : label,
          .label = label};
}

std::optional<int64_t> unix_seconds(const std::string& date) {
  std::tm time{};
  std::istringstream text(date);
  if (!(text >> std::get_time(&time, "%Y-%m-%dT%H:%M:%S"))) {
    return std::nullopt;
  }
  const std::chrono::sys_days day =
      std::chrono::year(1900 + time.tm_year) / (time.tm_mon + 1) / time.tm_mday;
  return day.time_since_epoch().count() * kSecondsPerDay + time.tm_hour * 3600L +
         time.tm_min * 60L + time.tm_sec;
}

bool is_in_future(const std::string& date) {
  static const std::string kTomorrow = date_text(std::time(nullptr) + kSecondsPerDay);
  return date > kTomorrow;
}

}  // namespace cnnbench::record
