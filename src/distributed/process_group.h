#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "error/error.h"

namespace cnnbench {

// A process group is the processes of one job, one per device. Every rank must make the same calls
// in the same order. When one rank dies the job is ended, so no call waits for ever.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Waits for all ranks, and returns each rank's string. It serves decisions and reports, and never
  // carries gradients.
  virtual std::vector<std::string> all_gather(const std::string& mine) = 0;

  // Starts a non-blocking all-reduce that replaces the values by their sums over all ranks.
  virtual void start_sum(std::span<float> values) = 0;
  // Makes progress on the started all-reduces, and returns whether all have finished.
  virtual bool sums_are_done() = 0;

  // Ends the whole job with this error.
  [[noreturn]] virtual void abandon(const Error& error) = 0;

  bool any(bool mine) { return std::ranges::count(all_gather(mine ? "1" : ""), "1") > 0; }
  void barrier() { all_gather(""); }
};

}  // namespace cnnbench
