#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace cnnbench::cuda {

// Adds the note `start` + `rest`, unless one with that start is there already.
inline void note_once(std::vector<std::string>& notes, const std::string& start,
                      const std::string& rest = "") {
  if (std::ranges::none_of(notes, [&](const std::string& n) { return n.starts_with(start); })) {
    notes.push_back(start + rest);
  }
}

}  // namespace cnnbench::cuda
