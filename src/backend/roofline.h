#pragma once

#include <algorithm>

namespace cnnbench {

// A roofline holds a device's peak rates.
struct Roofline {
  double flops_per_sec = 0;
  double bytes_per_sec = 0;
  double launch_seconds = 0;  // the minimum time that one more queued launch adds
};

struct TimeBound {
  double seconds;
  const char* limit;  // "arithmetic", "memory" or "launches"
};

// Memory traffic, arithmetic and launches can run concurrently, so only the longest counts.
inline TimeBound time_bound(const Roofline& roof, double flops, double bytes, int launches) {
  return std::max({TimeBound{bytes / roof.bytes_per_sec, "memory"},
                   TimeBound{flops / roof.flops_per_sec, "arithmetic"},
                   TimeBound{launches * roof.launch_seconds, "launches"}},
                  [](const TimeBound& a, const TimeBound& b) { return a.seconds < b.seconds; });
}

}  // namespace cnnbench
