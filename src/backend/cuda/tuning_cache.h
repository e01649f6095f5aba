#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "backend/backend.h"

namespace cnnbench::cuda {

// The engines that won on one card with one set of libraries, kept in files between runs. A file
// that cannot be read or written costs only time, so that is a note and no error.
class TuningCache {
 public:
  struct Entry {
    std::string engine;  // empty for an epilogue that was not worth fusing
    double seconds = 0;
    size_t workspace_bytes = 0;
    // The budget that cut its tuning short. It is negative where all candidates were timed.
    double cut_short_at_seconds = -1;
  };

  explicit TuningCache(const DeviceInfo& device);

  const Entry* find(const std::string& key) const;
  // Saved at once, so that an interrupted set-up is not lost.
  void enter(const std::string& key, const Entry& entry);

  // The code of an engine that was compiled at run time. Empty where it is missing or damaged.
  std::string find_plan(const std::string& key) const;
  void enter_plan(const std::string& key, const std::string& serialized);

  // What has gone wrong with the files since the last call.
  std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

 private:
  void load();
  void save(const std::string& path, const std::string& text);
  std::string plan_path(const std::string& key) const;

  std::string identity_;
  std::string path_;  // empty where nothing can be kept
  std::vector<std::string> notes_;
  std::map<std::string, Entry> entries_;
};

}  // namespace cnnbench::cuda
