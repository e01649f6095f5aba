#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include <set>
#include "backend/backend.h"

namespace cnnbench::cuda {

// The cache keeps the winning engines for one card and one set of libraries in files between runs.
// A file that cannot be read or written costs only time, so it causes a note and not an error.
class TuningCache {
 public:
  struct Entry {
    std::string engine;  // empty for an epilogue that was not worth fusing
    double seconds = 0;
    size_t workspace_bytes = 0;
    // The budget, in seconds, that cut this entry's tuning short. It is negative if all candidates
    // were timed.
    double cut_short_at_seconds = -1;
    bool was_disturbed = false;  // the card lost time to other work during the tuning
  };

  explicit TuningCache(const DeviceInfo& device);

  // An entry that an earlier run made on a disturbed card is not found, so that it is made again.
  // Once a few of this run's own entries are disturbed too, the card is no better now, and the old
  // entries serve.
  const Entry* find(const std::string& key) const;
  // The entry is saved at once, so that an interrupted set-up loses nothing.
  void enter(const std::string& key, const Entry& entry);

  // Returns the saved code of an engine that was compiled at run time, or an empty string if the
  // file is missing or damaged.
  std::string find_plan(const std::string& key) const;
  void enter_plan(const std::string& key, const std::string& serialized);

  // What has gone wrong with the files since the last call.
  std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

 private:
  void load();
  void save(const std::string& path, const std::string& text);
  std::string plan_path(const std::string& key) const;

  std::string identity_;
  std::string path_;  // empty if the cache cannot be saved
  std::vector<std::string> notes_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> own_disturbed_;  // the keys of the disturbed entries of this run
};

}  // namespace cnnbench::cuda
