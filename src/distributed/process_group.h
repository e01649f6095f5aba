#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include <cstring>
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
  virtual void start_all_reduce(std::span<float> values) = 0;
  // Makes progress on the started all-reduces, and returns whether all have finished.
  virtual bool all_reduces_are_done() = 0;

  // Ends the whole job with this error.
  [[noreturn]] virtual void abandon(const Error& error) = 0;

  template <class T>
  requires std::is_trivially_copyable_v<T> std::vector<T> all_gather_values(const T& mine) {
    std::vector<T> all;
    for (const std::string& bytes :
         all_gather({reinterpret_cast<const char*>(&mine), sizeof mine})) {
      std::memcpy(&all.emplace_back(), bytes.data(), sizeof mine);
    }
    return all;
  }
  // Returns the string of rank 0.
  std::string broadcast(const std::string& mine) { return all_gather(rank() == 0 ? mine : "")[0]; }
  bool any(bool mine) { return std::ranges::max(all_gather_values<int>(mine ? 1 : 0)) > 0; }
  void barrier() { all_gather(""); }
};

// Returns the group of a job on one device. It is rank 0, and never waits.
inline ProcessGroup& single_process() {
  static class : public ProcessGroup {
    int rank() const override { return 0; }
    int size() const override { return 1; }
    std::vector<std::string> all_gather(const std::string& mine) override { return {mine}; }
    void start_all_reduce(std::span<float> /*values*/) override {}
    bool all_reduces_are_done() override { return true; }
    [[noreturn]] void abandon(const Error& error) override { throw error; }
  } group;
  return group;
}

}  // namespace cnnbench
