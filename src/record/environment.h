#pragma once

#include "record/record.h"

namespace cnnbench::record {

// Describes this machine now, without its libraries. `label` is empty unless --label was given.
Environment this_environment(const std::string& label);

constexpr int64_t kSecondsPerDay = 86400;

// Returns the seconds since 1970 of a record's date, or nothing if it has none.
std::optional<int64_t> unix_seconds(const std::string& date);

// A date that is more than a day ahead of this machine's clock comes from a clock that is wrong.
bool is_in_future(const std::string& date);

// Sorts from the oldest to the newest. A date in the future says nothing, so it comes first.
inline std::pair<bool, std::string> date_order(const Environment& environment) {
  return {!is_in_future(environment.date), environment.date};
}

}  // namespace cnnbench::record
