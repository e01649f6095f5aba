#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace cnnbench::cuda {

// The engines that won on one card with one set of libraries, kept in a file between runs.
class TuningCache {
 public:
  struct Entry {
    std::string engine;  // empty for an epilogue that was not worth fusing
    double seconds = 0;
  };

  // A file that cannot be read or written costs only time, so it is a note and no error.
  TuningCache(const DeviceInfo& device, std::vector<std::string>& notes);

  const Entry* find(const std::string& key) const;
  // Saved at once, so that an interrupted set-up is not lost.
  void enter(const std::string& key, const Entry& entry);

 private:
  void load();
  void save();

  std::string identity_;
  std::string path_;  // empty where nothing can be kept
  std::vector<std::string>& notes_;
  std::map<std::string, Entry> entries_;
};

}  // namespace cnnbench::cuda
